package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/history"
	"llmtop/internal/maybe"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/internal/state"
)

// HistoryFix is the way out when the history cannot be written.
const HistoryFix = "set XDG_STATE_HOME to a writable folder with room, or pass --no-record"

const (
	maxFarBacklog = 20_000
	flushPatience = 2 * time.Second
)

// HistoryDir is the folder of this machine's history.
func HistoryDir() (string, error) {
	dir, err := state.Dir()
	return filepath.Join(dir, "history"), err
}

// HistoryHealth says whether the session adds to the history, and whether that works.
func (s *Session) HistoryHealth() (kept, works bool) {
	return s.options.History.Age > 0, s.historyProblem.Load() == nil
}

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
	// The file is made to be passed around.
	var callers stream.CallerNumbers
	s.OnSample(func(in sample.Sample) { recorder.Add(callers.Apply(in)) })
	// It is written first: a hook can take seconds to end, and a second signal does not wait for that.
	s.finishers = slices.Insert(s.finishers, 0, func() {
		err := recorder.Close()
		told := failing.Load() && !s.options.WarningsFade
		if err != nil && !told {
			s.warn(fmt.Sprintf("the recording is incomplete: %v: %s", err, fix))
		}
	})
	return nil
}

// keepHistory has the ssh hosts' samples sent to the hub, which records this machine's by itself,
// and tells of the history's problems.
func (s *Session) keepHistory() {
	far := &farSamples{backlog: newQueue(maxFarBacklog)}
	s.OnSample(func(in sample.Sample) {
		if in.Host != s.host {
			far.backlog.put(in) // with no hub to take them, the newest are lost
		}
	})
	s.local.connected = func(ctx context.Context) {
		var both crash.Group
		both.Go(func() {
			far.send(ctx, s.local)
		})
		s.followHistoryProblems(ctx)
		both.Wait()
	}
	s.finishers = append(s.finishers, func() {
		if problem := s.historyProblem.Load(); problem != nil && s.options.WarningsFade {
			s.warn(*problem)
		}
	})
}

func (s *Session) followHistoryProblems(ctx context.Context) {
	known := ""
	if problem := s.historyProblem.Load(); problem != nil {
		known = *problem
	}
	for {
		problem, err := hubProblem.ask(ctx, s.local, known)
		if err != nil || ctx.Err() != nil {
			return
		}
		known = problem
		s.historyProblem.Store(maybe.NonZero(problem))
		if problem != "" {
			s.warn(problem)
		}
	}
}

// farSamples are those of ssh hosts, on their way to the history.
type farSamples struct {
	backlog  *queue
	standing stream.Standing
}

// send runs for one connection to a hub, which first needs what the last one was told.
func (f *farSamples) send(ctx context.Context, l *local) {
	batch := f.standing.Samples()
	for i := range batch {
		batch[i].Time = time.Now().Round(0)
	}
	for ctx.Err() == nil {
		taken := f.backlog.take(ctx)
		for _, s := range taken {
			f.standing.Apply(s)
		}
		if len(taken) > 0 {
			_, _ = hubRecord.ask(ctx, l, append(batch, taken...)) // the hub has ended, and its successor is told anew
			batch = nil
		}
	}
}

// flushHistory has the llmtop that records, if there is one, write what it holds back.
func flushHistory(ctx context.Context) {
	dir, _ := HistoryDir()
	if _, recording := history.Holder(dir); !recording {
		return
	}
	host := probe.Hostname()
	seat, err := openSeat(host)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	conn, err := seat.dial(ctx)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	link, err := remote.Attach(ctx, conn, host)
	if err != nil {
		return
	}
	flush := func() {
		crash.Go(func() {
			defer cancel()
			_, _ = remote.Call[nothing, nothing, nothing](ctx, link, hubFlush.name, nothing{}, nil)
		})
	}
	// Whatever fails, the reader has all but the last few seconds.
	_ = link.Follow(ctx, remote.Hello{Host: host, Wants: []byte("{}")}, flush, func(sample.Sample) {})
}
