package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/pause"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// The calls by which an agent tells of its machine's past.
const (
	callPast   = "past"
	callEvents = "events"
)

// pastRequest asks for the stretch From..To by the agent's clock, or with neither for the last week.
type pastRequest struct {
	From time.Time     `json:"from,omitzero"`
	To   time.Time     `json:"to,omitzero"`
	Skew time.Duration `json:"skew,omitempty"`
	// ZoneSeconds is how far east of UTC the asker's day began.
	ZoneSeconds int `json:"zone,omitempty"`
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

// HistoryDamage is empty where the history since a moment is whole. Its other readers tell when it cannot be opened.
func HistoryDamage(ctx context.Context, since time.Time) string {
	r, err := OpenHistory(ctx)
	if err != nil {
		return ""
	}
	return r.Damage(ctx, since)
}

// pastCalls answer the machine that knows this one as name.
func (s *Session) pastCalls(name string) Calls {
	return Calls{
		callLedgers: s.answerLedgers(name),
		callPast: remote.Handle(func(ctx context.Context, ask pastRequest, _ func(nothing)) (replay.Packed, error) {
			summary, err := recallHere(ctx, ask.From, ask.To, time.FixedZone("", ask.ZoneSeconds))
			return summary.Pack(s.host, name, ask.Skew), err
		}),
		callEvents: remote.Handle(func(ctx context.Context, ask pastRequest, _ func(nothing)) (replay.Packed, error) {
			// The kills that can still be found go ahead of the answer, as samples.
			s.awaitPastKills(ctx)
			events, recorded, err := eventsHere(ctx, ask.From)
			if !recorded && err == nil {
				events = append(events, replay.NeverRecorded(s.host, cmp.Or(ask.From, time.Now())))
			}
			return replay.Summary{Events: events}.Pack(s.host, name, 0), err
		}),
	}
}

// recallHere reads this machine's history.
func recallHere(ctx context.Context, from, to time.Time, zone *time.Location) (replay.Summary, error) {
	r, err := OpenHistory(ctx)
	switch {
	case err != nil:
		return replay.Summary{}, err
	case to.IsZero():
		return r.Summary(ctx, time.Now().In(zone), currentBoot(ctx)), nil
	}
	return replay.Summary{Timeline: r.Detail(ctx, from, to)}, nil
}

// recallThere reads an ssh host's.
func recallThere(ctx context.Context, link *remote.Link, from, to time.Time) (replay.Summary, error) {
	ask := pastRequest{Skew: link.Skew(ctx)}
	_, ask.ZoneSeconds = usage.Midnight(time.Now()).Zone()
	if !to.IsZero() {
		ask.From, ask.To = from.Add(-ask.Skew), to.Add(-ask.Skew)
	}
	packed, err := remote.Call[pastRequest, nothing, replay.Packed](ctx, link, callPast, ask, nil)
	return packed.Unpack(), err
}

// recallAfterDrops gives a machine's history each time that its link comes up, which fills in what the drop hid.
func recallAfterDrops(ctx context.Context, link *remote.Link, give func(replay.Summary)) {
	for asked := 0; link.WaitUp(ctx); asked++ {
		// A link that flaps must not carry a week each time.
		next := time.Now().Add(min(time.Duration(asked)*10*time.Second, time.Minute))
		summary, err := recallThere(ctx, link, time.Time{}, time.Time{})
		if !errors.Is(err, remote.ErrDown) {
			give(summary)
			link.WaitDown(ctx)
		}
		pause.For(ctx, time.Until(next))
	}
}

// Recall gives the last week of each watched machine's history, in the background.
func (s *Session) Recall(ctx context.Context, give func(replay.Summary)) {
	crash.Go(func() {
		summary, err := recallHere(ctx, time.Time{}, time.Time{}, time.Local)
		if err != nil {
			s.warn("the history cannot be read: " + err.Error())
			return
		}
		summary.Events = slices.DeleteFunc(summary.Events, func(e monitor.Event) bool { return !s.watches(e.Host) })
		summary.Requests = slices.DeleteFunc(summary.Requests, func(r monitor.Request) bool {
			// An ssh host tells of its own, by a clock that would make the same requests look like others.
			host := sample.ParseServerID(r.ServerID).Host
			return !s.watches(host) || s.Link(host) != nil
		})
		give(summary)
	})
	for _, link := range s.links {
		crash.Go(func() {
			recallAfterDrops(ctx, link, give)
		})
	}
}

// Detail reads a stretch of at most a few hours from each watched machine's history.
func (s *Session) Detail(ctx context.Context, from, to time.Time) (*timeline.Timeline, error) {
	parts := make([]replay.Summary, len(s.links))
	var asked crash.Group
	for i, link := range s.links {
		asked.Go(func() {
			parts[i], _ = recallThere(ctx, link, from, to) // one that fails leaves its charts coarse
		})
	}
	all, err := recallHere(ctx, from, to, time.Local)
	asked.Wait()
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		all.Timeline.Merge(part.Timeline)
	}
	return all.Timeline, nil
}

// watches says whether the session has to do with host. This machine may have had another name.
func (s *Session) watches(host string) bool { return s.WatchesHere() || s.Link(host) != nil }

func currentBoot(ctx context.Context) replay.Boot {
	booted, id := probe.Boot(ctx)
	return replay.Boot{Host: probe.Hostname(), ID: id, At: booted}
}
