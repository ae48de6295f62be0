package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// callLedgers has an agent send what its servers did, as progress: a ledger for each file of its history.
const callLedgers = "ledgers"

// Recent says which of the history's requests are wanted.
type Recent struct {
	// Since may be zero, for all that are kept.
	Since time.Time `json:"since,omitzero"`
	// Last, unless it is zero, keeps only so many of the latest.
	Last int `json:"last,omitempty"`
}

type ledgersRequest struct {
	Recent
	Skew time.Duration `json:"skew,omitempty"`
}

type ledgersResult struct {
	Empty bool `json:"empty,omitempty"`
}

// SumUsage adds up what was recorded since a moment, here and on the ssh hosts.
// Where a host fails, sum still has the others.
func SumUsage(ctx context.Context, options Options, since time.Time, sum *usage.Sum) error {
	s, err := Open(ctx, options)
	if err != nil {
		return err
	}
	defer s.findTargets(ctx)()
	return s.eachLedger(ctx, Recent{Since: since}, sum.Add)
}

// findTargets starts the session only where the history alone will not do: to reach
// ssh hosts, or to learn which servers the targets stand for.
func (s *Session) findTargets(ctx context.Context) (stop func()) {
	if s.options.Discover && len(s.links) == 0 {
		return func() {}
	}
	return s.startAndFind(ctx)
}

// startAndFind returns once this machine's first round has named its servers.
func (s *Session) startAndFind(ctx context.Context) (stop func()) {
	ticked := make(chan struct{})
	tell := sync.OnceFunc(func() { close(ticked) })
	s.OnSample(func(in sample.Sample) {
		if in.Tick != nil && in.Host == s.host {
			tell()
		}
	})
	stop = s.Start(ctx)
	if s.WatchesHere() {
		select {
		case <-ticked:
		case <-ctx.Done():
		}
	}
	return stop
}

// eachLedger visits each ssh host's own history, and then this machine's without the times that those cover.
func (s *Session) eachLedger(ctx context.Context, recent Recent, visit func(*usage.Ledger, usage.Filter)) (failed error) {
	filter := usage.Filter{Since: recent.Since, Until: time.Now()}
	var told usage.Coverage
	for _, link := range s.links {
		ledgers, err := s.ledgersThere(ctx, link, recent)
		failed = errors.Join(failed, err)
		for _, l := range ledgers {
			told.Add(l)
			visit(l, filter)
		}
	}
	r, err := OpenHistory(ctx)
	if err != nil {
		return errors.Join(failed, fmt.Errorf("the history cannot be read: %w", err))
	}
	if r.Empty() && s.WatchesHere() {
		s.warn("nothing was ever recorded here: `llmtop doctor` says how to keep a history")
	}
	filter.Except = &told
	filter.Wants = func(host, server string) bool { return s.concerns(monitor.Event{Host: host, ServerID: &server}) }
	found := 0
	for l := range r.Ledgers(ctx, recent.Since) {
		visit(l, filter)
		if recent.Last > 0 {
			found += l.Count(filter)
		}
		if recent.Last > 0 && found >= recent.Last {
			break
		}
	}
	if lost := r.Lost(); lost != "" {
		s.warn(lost)
	}
	return cmp.Or(ctx.Err(), failed)
}

func (s *Session) ledgersThere(ctx context.Context, link *remote.Link, recent Recent) ([]*usage.Ledger, error) {
	ask := ledgersRequest{Recent: recent, Skew: link.Skew(ctx)}
	if !ask.Since.IsZero() {
		ask.Since = ask.Since.Add(-ask.Skew)
	}
	var parts [][]byte
	result, err := remote.Call[ledgersRequest, []byte, ledgersResult](ctx, link, callLedgers, ask, func(part []byte) {
		parts = append(parts, part)
	})
	if _, cause := link.Opened(); cause != nil {
		err = cause
	}
	if result.Empty {
		s.warn("nothing was ever recorded on " + link.Name + ": `llmtop doctor` there says how to keep a history")
	}
	var ledgers []*usage.Ledger
	for _, part := range parts {
		var l usage.Ledger
		if damage := l.UnmarshalBinary(part); damage != nil {
			err = cmp.Or(err, fmt.Errorf("a part of its history is not understood: %w", damage))
		}
		// Lines about any other host are dropped.
		ledgers = append(ledgers, l.Moved(link.Name, link.Name, 0))
	}
	if err != nil && !errors.Is(err, remote.ErrDown) {
		err = fmt.Errorf("%s: %w", link.Name, err)
	}
	return ledgers, err
}

// answerLedgers sends this machine's ledgers. name is what the asking side calls this machine.
func (s *Session) answerLedgers(name string) remote.Handler {
	return remote.Handle(func(ctx context.Context, ask ledgersRequest, send func([]byte)) (ledgersResult, error) {
		r, err := OpenHistory(ctx)
		if err != nil {
			return ledgersResult{}, fmt.Errorf("the history cannot be read: %w", err)
		}
		found := 0
		for l := range r.Ledgers(ctx, ask.Since) {
			moved := l.Moved(s.host, name, ask.Skew)
			part, err := moved.MarshalBinary()
			if err != nil {
				return ledgersResult{}, err
			}
			send(part)
			found += moved.Count(usage.Filter{})
			if ask.Last > 0 && found >= ask.Last {
				break
			}
		}
		return ledgersResult{Empty: r.Empty()}, ctx.Err()
	})
}
