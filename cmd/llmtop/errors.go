package main

import (
	"errors"
	"fmt"
	"io/fs"
)

const datasetFix = "name a file of prompts: ShareGPT JSON, JSON lines, CSV or text"

// withWayOut rewords the system's bare word on a file, and leaves any other error as it is.
func withWayOut(err error, fix string) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok && file.Error() == err.Error() {
		return fmt.Errorf("%q: %w: %s", file.Path, file.Err, fix)
	}
	return err
}
