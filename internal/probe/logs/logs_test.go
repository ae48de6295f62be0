package logs

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestLinesDoNotDependOnWhereWritesEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[a-z][a-z\x00]{0,19}`)).Draw(t, "lines")
		var got []string
		s := Splitter{Line: func(line string) { got = append(got, line) }}
		for chunk := range slices.Chunk([]byte(strings.Join(want, "\r\n")), rapid.IntRange(1, 30).Draw(t, "size")) {
			_, _ = s.Write(chunk)
		}
		if s.Flush(); !slices.Equal(got, want) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestFileIsFollowed(t *testing.T) {
	f := File{Path: filepath.Join(t.TempDir(), "log")}
	step := func(name string, flag int, text string, want ...string) {
		t.Helper()
		file, err := os.OpenFile(f.Path, os.O_CREATE|os.O_WRONLY|flag, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = file.WriteString(text)
		file.Close()
		var got []string
		if err := f.Read(func(_ time.Time, line string) { got = append(got, line) }); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %.80q, %v", name, got, err)
		}
	}
	step("start", os.O_APPEND, "one\ntw", "one")
	step("rest of a line", os.O_APPEND, "o\n", "two")
	step("nothing new", os.O_APPEND, "")
	step("truncated", os.O_TRUNC, "3\n", "3")
	if err := os.Rename(f.Path, f.Path+".1"); err != nil {
		t.Fatal(err)
	}
	step("rotated", os.O_APPEND, "four\n", "four")
	step("long line", os.O_APPEND, strings.Repeat("x", 9000)+"\n", strings.Repeat("x", MaxLine))
	step("binary flood", os.O_APPEND, string(bytes.Repeat([]byte{0xff, 0}, 4<<20))+"\nlast\n", "last")
}

func TestPipeIsLeftToItsReader(t *testing.T) {
	f := File{Path: filepath.Join(t.TempDir(), "pipe")}
	if err := syscall.Mkfifo(f.Path, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := f.Read(nil); !errors.Is(err, ErrNotFile) {
		t.Errorf("got %v", err)
	}
}

func TestJournalEntries(t *testing.T) {
	dir := t.TempDir()
	script := `#!/bin/sh
echo '{"__REALTIME_TIMESTAMP":"1798201048619755","SYSLOG_IDENTIFIER":"ollama","MESSAGE":"plain"}'
echo '{"__REALTIME_TIMESTAMP":"1798201048619756","MESSAGE":null}'
echo 'not JSON'
echo '{"__REALTIME_TIMESTAMP":"1798201049000000","MESSAGE":[27,104,105,10]}'
echo 'No journal files were opened due to insufficient permissions.' >&2
exit 1
`
	if err := os.WriteFile(filepath.Join(dir, "journalctl"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	var got []Entry
	err := Journal(t.Context(), func(e Entry) { got = append(got, e) })
	want := []Entry{{At: time.Unix(1798201048, 619755000), From: "ollama", Text: "plain"}, {At: time.Unix(1798201049, 0), Text: "\x1bhi"}}
	if !slices.Equal(got, want) || err == nil || !strings.Contains(err.Error(), "insufficient permissions") {
		t.Errorf("got %q, %v", got, err)
	}
}
