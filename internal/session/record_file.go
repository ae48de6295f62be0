package session

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"

	"llmtop/internal/history"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// recordToFile attaches the recording that the options name, if any.
func (s *Session) recordToFile() error {
	if s.options.RecordFile == "" {
		return nil
	}
	w, err := history.Create(s.options.RecordFile)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("--record: %q: %w: name a new file in a folder that you can write to", file.Path, file.Err)
	}
	if err != nil {
		return fmt.Errorf("--record: %w", err)
	}
	const fix = "name a file on a disk with room"
	var failing atomic.Bool
	recorder := history.NewRecorder(w, func(err error) {
		failing.Store(err != nil)
		if err != nil {
			s.warn(fmt.Sprintf("the recording cannot be written: %v: %s", err, fix))
		}
	})
	// Such files get attached to bug reports, so callers' names are replaced by numbers.
	var callers stream.CallerNumbers
	s.OnSample(func(in sample.Sample) { recorder.Add(callers.Apply(in)) })
	// The file is closed first: a hook can take seconds to end, and a second signal does not wait for that.
	s.finishers = slices.Insert(s.finishers, 0, func() {
		err := recorder.Close()
		told := failing.Load() && !s.options.WarningsFade
		if err != nil && !told {
			s.warn(fmt.Sprintf("the recording is incomplete: %v: %s", err, fix))
		}
	})
	return nil
}
