// Package console prints snapshots and events where there is no screen, to output that can close or block.
package console

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
)

// After a signal, a reader gets this long to take what is still written, such as a cancelled sweep's report.
const lastWordsPatience = 500 * time.Millisecond

// ErrBlocked is the error of a write that was given up.
var ErrBlocked = errors.New("the output is blocked")

// Output is stdout or stderr. A write to it gives up after a signal, so that a reader
// that has stopped cannot keep llmtop from ending, nor from writing its recordings.
type Output struct {
	file        *os.File
	interrupted context.Context
	abandoned   atomic.Bool
}

// NewOutput writes to file. interrupted ends on a signal.
func NewOutput(interrupted context.Context, file *os.File) *Output {
	return &Output{file: file, interrupted: interrupted}
}

// File is what it writes to.
func (o *Output) File() *os.File { return o.file }

func (o *Output) Write(p []byte) (int, error) {
	if o.abandoned.Load() {
		return 0, ErrBlocked
	}
	own := bytes.Clone(p) // the write can outlast this call
	done := make(chan error, 1)
	crash.Go(func() {
		_, err := o.file.Write(own)
		done <- err
	})
	var giveUp <-chan time.Time
	for interrupted := o.interrupted.Done(); ; {
		select {
		case err := <-done:
			if err != nil {
				return 0, err
			}
			return len(p), nil
		case <-interrupted:
			interrupted, giveUp = nil, time.After(lastWordsPatience)
		case <-giveUp:
			o.abandoned.Store(true)
			return 0, ErrBlocked
		}
	}
}
