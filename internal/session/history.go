package session

import (
	"context"
	"path/filepath"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/history"
	"llmtop/internal/maybe"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/internal/state"
)

// HistoryFix is the way out when the history cannot be written.
const HistoryFix = "set XDG_STATE_HOME to a writable folder with room, or pass --no-record"

const (
	maxRemoteBacklog = 20_000
	flushTimeout     = 2 * time.Second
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

// keepHistory sends the ssh hosts' samples to the hub, which records this machine's by itself.
// It also warns when the history cannot be written.
func (s *Session) keepHistory() {
	far := &remoteSamples{backlog: newQueue(maxRemoteBacklog)}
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
		problem := s.historyProblem.Load()
		if problem != nil && s.options.WarningsFade {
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

// remoteSamples are those of ssh hosts, on their way to the history.
type remoteSamples struct {
	backlog  *queue
	standing stream.Standing
}

// send runs for one connection to a hub. A new hub first gets the samples that still describe each host.
func (f *remoteSamples) send(ctx context.Context, l *local) {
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
	e, err := openElection(host)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	conn, err := e.dial(ctx)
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

// OpenHistory opens this machine's history.
func OpenHistory(ctx context.Context) (*replay.Recording, error) {
	dir, err := HistoryDir()
	if err != nil {
		return nil, err
	}
	flushHistory(ctx)
	return replay.OpenStore(dir)
}

// HistoryDamage describes any damage to the history since a moment. It is empty also where the history cannot be opened, which its readers report.
func HistoryDamage(ctx context.Context, since time.Time) string {
	r, err := OpenHistory(ctx)
	if err != nil {
		return ""
	}
	return r.Damage(ctx, since)
}
