package main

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

var errBlocked = errors.New("the output is blocked")

// output is stdout or stderr. A write to it gives up after a signal, so that a reader
// that has stopped cannot keep llmtop from ending, nor from writing its recordings.
type output struct {
	file        *os.File
	interrupted context.Context
	abandoned   atomic.Bool
}

func (o *output) Write(p []byte) (int, error) {
	if o.abandoned.Load() {
		return 0, errBlocked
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
			return 0, errBlocked
		}
	}
}
