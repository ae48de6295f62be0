package session

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"llmtop/internal/history"
	"llmtop/internal/replay"
	"llmtop/internal/state"
)

// HistoryFix is the way out when the history cannot be written.
const HistoryFix = "set XDG_STATE_HOME to a writable folder with room, or pass --no-record"

// HistoryDir is the folder of this machine's history.
func HistoryDir() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "history"), err
}

// HistoryHealth says whether the session adds to the history, and whether that works.
func (s *Session) HistoryHealth() (kept, works bool) {
	return s.options.History.Age > 0, !s.historyFailing.Load()
}

func (s *Session) record() error {
	if path := s.options.RecordFile; path != "" {
		w, err := history.Create(path)
		if file, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("--record: %q: %w: name a new file in a folder that you can write to", file.Path, file.Err)
		}
		if err != nil {
			return fmt.Errorf("--record: %w", err)
		}
		s.attach(w, new(atomic.Bool), "the recording", "name a file on a disk with room")
	}
	if s.options.History.Age == 0 {
		return nil
	}
	dir, err := HistoryDir()
	if err != nil {
		s.warn("no history is kept: " + err.Error())
		return nil
	}
	rotated, stop := replay.KeepCaches(dir)
	s.attach(history.OpenStore(dir, s.options.History, rotated), &s.historyFailing, "the history", HistoryFix)
	s.finishers = append(s.finishers, stop)
	return nil
}

func (s *Session) attach(w *history.Writer, failing *atomic.Bool, what, fix string) {
	recorder := history.NewRecorder(w, func(err error) {
		failed := err != nil && !errors.Is(err, history.ErrTaken)
		failing.Store(failed)
		if failed {
			s.warn(fmt.Sprintf("%s cannot be written: %v: %s", what, err, fix))
		}
	})
	s.OnSample(recorder.Add)
	s.finishers = append(s.finishers, func() {
		err := recorder.Close()
		told := failing.Load() && !s.options.WarningsFade
		if err != nil && !errors.Is(err, history.ErrTaken) && !told {
			s.warn(fmt.Sprintf("%s is incomplete: %v: %s", what, err, fix))
		}
	})
}
