package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// callLedgers has an agent send what its servers did, as progress: a ledger for each file of its history.
const callLedgers = "ledgers"

// Recent says which requests of the history are wanted.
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

// ListRequests gives show the recorded requests, in the order of their ends. With
// follow, it goes on with those that end from then on, until ctx does.
func ListRequests(ctx context.Context, options Options, recent Recent, follow bool, show func([]monitor.Request) error) error {
	s, err := Open(ctx, options)
	if err != nil {
		return err
	}
	if !follow {
		defer s.findTargets(ctx)()
		list, err := s.recordedRequests(ctx, recent)
		return cmp.Or(show(list), err)
	}
	snapshots := s.Subscribe(ctx)
	began := time.Now()
	defer s.startAndFind(ctx)()
	list, err := s.recordedRequests(ctx, recent)
	if err != nil {
		s.warn(err.Error())
	}
	if err := show(list); err != nil {
		return err
	}
	shown := identitiesSince(list, began.Add(-time.Minute))
	for snapshot := range snapshots {
		ended := slices.DeleteFunc(slices.Clone(snapshot.Requests), func(r monitor.Request) bool {
			return !r.State.Ended() || shown[identityOf(&r)]
		})
		if len(ended) == 0 {
			continue
		}
		slices.SortStableFunc(ended, byEnd)
		if err := show(ended); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// identity is the same for a request in the history and on the live side. Its id
// need not be, as that depends on the requests that its monitor saw before it.
type identity struct {
	server          string
	slot, startedMs int64
}

func identityOf(r *monitor.Request) identity {
	return identity{r.ServerID, maybe.Or(r.Slot, -1), r.Started.UnixMilli()}
}

func identitiesSince(list []monitor.Request, since time.Time) map[identity]bool {
	set := map[identity]bool{}
	for i := range list {
		if endOf(&list[i]).After(since) {
			set[identityOf(&list[i])] = true
		}
	}
	return set
}

// endOf is in whole milliseconds, by which a ledger picks its last requests.
func endOf(r *monitor.Request) time.Time {
	return r.Started.Add(time.Duration(maybe.Value(r.TotalMs)) * time.Millisecond)
}

func byEnd(a, b monitor.Request) int { return endOf(&a).Compare(endOf(&b)) }

func (s *Session) recordedRequests(ctx context.Context, recent Recent) ([]monitor.Request, error) {
	var list []monitor.Request
	err := s.eachLedger(ctx, recent, func(l *usage.Ledger, f usage.Filter) {
		list = append(list, l.Requests(f, recent.Last)...)
	})
	slices.SortStableFunc(list, byEnd)
	if recent.Last > 0 {
		list = keepLast(list, recent.Last)
	}
	return list, err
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

// eachLedger visits each ssh host's own history, and then this machine's, less what those have told.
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
		// A machine speaks only for itself.
		ledgers = append(ledgers, l.Moved(link.Name, link.Name, 0))
	}
	if err != nil && !errors.Is(err, remote.ErrDown) {
		err = fmt.Errorf("%s: %w", link.Name, err)
	}
	return ledgers, err
}

// answerLedgers answers the machine that knows this one as name.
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
