package dataset

import (
	"bytes"
	"errors"
)

// notPrompts are the first bytes of files that are taken for a dataset, and hold no prompts as text.
var notPrompts = []struct{ start, why string }{
	{"version https://git-lfs", "it is a Git LFS pointer, not the data: fetch that with `git lfs pull`, or download the file itself"},
	{"/annex/objects/", "it is a git-annex pointer, not the data: fetch that with `git annex get`"},
	{"PAR1\x15", "it is Parquet, which llmtop does not read: save it as JSON lines or CSV"},
	{"ARROW1", "it is an Arrow file, which llmtop does not read: save it as JSON lines or CSV"},
	{"\xff\xff\xff\xff", "it is an Arrow file, which llmtop does not read: save it as JSON lines or CSV"},
	{"PK\x03\x04", "it is a zip archive or a workbook: unpack it, or save the sheet as CSV"},
	{"\x1f\x8b", "it is packed with gzip: unpack it"},
	{"\x28\xb5\x2f\xfd", "it is packed with zstd: unpack it"},
	{"<!doctype html", webPage},
	{"<html", webPage},
}

const webPage = "it is a web page, not the data: download the raw file"

// refuse says why a file that begins so holds no prompts; nil if it may.
func refuse(head []byte) error {
	head = bytes.TrimLeft(head, " \r\n")
	for _, kind := range notPrompts {
		start := head[:min(len(head), len(kind.start))]
		if bytes.EqualFold(start, []byte(kind.start)) {
			return errors.New(kind.why)
		}
	}
	return nil
}
