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

// The calls that read an ssh host's history.
const (
	callPast   = "past"
	callEvents = "events"
)

// pastRequest asks for the time from From to To by the agent's clock. With neither, it asks for the last week.
type pastRequest struct {
	From time.Time     `json:"from,omitzero"`
	To   time.Time     `json:"to,omitzero"`
	Skew time.Duration `json:"skew,omitempty"`
	// ZoneSeconds is how far east of UTC the asker's day began.
	ZoneSeconds int `json:"zone,omitempty"`
}

// pastCalls answer questions about this machine's history. name is what the asking side calls this machine.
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

// recallThere reads an ssh host's history.
func recallThere(ctx context.Context, link *remote.Link, from, to time.Time) (replay.Summary, error) {
	ask := pastRequest{Skew: link.Skew(ctx)}
	_, ask.ZoneSeconds = usage.Midnight(time.Now()).Zone()
	if !to.IsZero() {
		ask.From, ask.To = from.Add(-ask.Skew), to.Add(-ask.Skew)
	}
	packed, err := remote.Call[pastRequest, nothing, replay.Packed](ctx, link, callPast, ask, nil)
	return packed.Unpack(), err
}

// recallAfterDrops reads a host's history each time its link comes up, to fill in the time that the link was down.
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
			// An ssh host sends its own requests. Our copies have slightly other times, and would show as duplicates.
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

// watches reports whether a host in the history is one that the session shows. Any name can be an earlier one of this machine.
func (s *Session) watches(host string) bool { return s.WatchesHere() || s.Link(host) != nil }

func currentBoot(ctx context.Context) replay.Boot {
	booted, id := probe.Boot(ctx)
	return replay.Boot{Host: probe.Hostname(), ID: id, At: booted}
}
