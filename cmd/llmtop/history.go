package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/state"
)

type historyOptions struct {
	off  bool
	file string
	// notices is set where there is a screen.
	notices chan string
	// failing says that the history cannot be written. It is nil where none is kept.
	failing *atomic.Bool

	ssh, from string
	install   bool
	links     []*remote.Link
}

const historyFix = "set XDG_STATE_HOME to a writable folder with room, or pass --no-record"

func historyDir() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "history"), err
}

// record attaches --record, and the history too if asked. Call finish once the loop has stopped.
func (a *app) record(loop *live.Loop, keep bool) (finish func(), err error) {
	var ends []func()
	attach := func(w *history.Writer, what, fix string) *atomic.Bool {
		var failing atomic.Bool
		recorder := history.NewRecorder(w, func(err error) {
			failed := err != nil && !errors.Is(err, history.ErrTaken)
			if failing.Store(failed); failed {
				a.warn(fmt.Sprintf("%s cannot be written: %v: %s", what, err, fix))
			}
		})
		loop.OnSample(recorder.Add)
		ends = append(ends, func() {
			// A warning on the screen went with it, but one on stderr is still there.
			if err := recorder.Close(); err != nil && !errors.Is(err, history.ErrTaken) && (!failing.Load() || a.history.notices != nil) {
				fmt.Fprintf(os.Stderr, "llmtop: %s is incomplete: %s: %s\n", what, sample.Clean(err.Error()), fix)
			}
		})
		return &failing
	}
	if a.history.file != "" {
		w, err := history.Create(a.history.file)
		if err != nil {
			return nil, fmt.Errorf("--record: %w", withWayOut(err, "name a new file in a folder that you can write to"))
		}
		attach(w, "the recording", "name a file on a disk with room")
	}
	if keep && !a.history.off && a.config.limits().Age > 0 {
		if dir, err := historyDir(); err != nil {
			a.warn("no history is kept: " + err.Error())
		} else {
			rotated, stop := replay.KeepCaches(dir)
			a.history.failing = attach(history.OpenStore(dir, a.config.limits(), rotated), "the history", historyFix)
			ends = append(ends, stop)
		}
	}
	return func() {
		for _, end := range ends {
			end()
		}
	}, nil
}
