package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"llmtop/internal/background"
	"llmtop/internal/probe/logs"
	"llmtop/internal/text"
)

// A file that takes longer to open is on a hung mount. It is followed all the same, in case that recovers.
const logOpenTimeout = 500 * time.Millisecond

// findLog checks a file that --log names, and returns its real path, by which a server's output is known.
func findLog(name string) (string, error) {
	path, err := filepath.Abs(name) // the collector can be in another folder
	if err != nil {
		return "", fmt.Errorf("--log %s: %w", text.Clean(name), err)
	}
	type result struct {
		path string
		err  error
	}
	job := background.Start(func() result {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			err = (&logs.File{Path: resolved}).Read(func(time.Time, string) {})
		}
		return result{resolved, err}
	})
	ctx, cancel := context.WithTimeout(context.Background(), logOpenTimeout)
	defer cancel()
	found, answered := job.Wait(ctx)
	if !answered {
		return path, nil
	}
	if cause, ok := errors.AsType[*os.PathError](found.err); ok {
		found.err = cause.Err
	}
	if found.err != nil {
		return "", fmt.Errorf("--log %s: %w: name the file that the server's output goes to", text.Clean(name), found.err)
	}
	return found.path, nil
}
