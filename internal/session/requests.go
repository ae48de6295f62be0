package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/usage"
)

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

// identity matches a request in the history with the same one in a live snapshot.
// Their ids can differ, as an id depends on the requests that the monitor saw before.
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
