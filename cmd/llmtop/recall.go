package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/ui"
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
}

type nothing struct{}

func openHistory() (*replay.Recording, error) {
	dir, err := historyDir()
	if err != nil {
		return nil, err
	}
	return replay.OpenStore(dir)
}

// recallHere reads this machine's history.
func recallHere(ctx context.Context, from, to time.Time) (replay.Summary, error) {
	r, err := openHistory()
	switch {
	case err != nil:
		return replay.Summary{}, err
	case to.IsZero():
		return r.Summary(ctx, time.Now(), currentBoot(ctx)), nil
	}
	return replay.Summary{Timeline: r.Detail(ctx, from, to)}, nil
}

// recallThere reads a remote machine's.
func recallThere(ctx context.Context, link *remote.Link, from, to time.Time) (replay.Summary, error) {
	ask := pastRequest{Skew: link.Skew(ctx)}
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
		rest := time.After(min(time.Duration(asked)*10*time.Second, time.Minute))
		if s, err := recallThere(ctx, link, time.Time{}, time.Time{}); !errors.Is(err, remote.ErrDown) {
			give(s)
			link.WaitDown(ctx)
		}
		select {
		case <-rest:
		case <-ctx.Done():
		}
	}
}

// recall has the screen's charts and events filled from the history of each
// machine that it watches. Call it before record, whose warnings it shows.
func (a *app) recall(ctx context.Context, loop *live.Loop, options *ui.Options) {
	pasts := make(chan ui.Past)
	a.history.notices = make(chan string, 4)
	options.Past, options.Notices = pasts, a.history.notices
	give := func(s replay.Summary) { offer(ctx, pasts, ui.Past{Timeline: s.Timeline, Events: s.Events}) }
	go func() {
		defer crash.Guard()
		s, err := recallHere(ctx, time.Time{}, time.Time{})
		if err != nil {
			a.warn("the history cannot be read: " + err.Error())
			return
		}
		s.Events = slices.DeleteFunc(s.Events, func(e monitor.Event) bool { return !a.watches(loop, e.Host) })
		give(s)
	}()
	for _, link := range a.history.links {
		go func() {
			defer crash.Guard()
			recallAfterDrops(ctx, link, give)
		}()
	}
	options.Detail = func(ctx context.Context, from, to time.Time) (*timeline.Timeline, error) {
		parts := make([]replay.Summary, len(a.history.links))
		var asked sync.WaitGroup
		for i, link := range a.history.links {
			asked.Go(func() {
				defer crash.Guard()
				parts[i], _ = recallThere(ctx, link, from, to)
			}) // one that fails leaves its charts coarse
		}
		all, err := recallHere(ctx, from, to)
		if asked.Wait(); err != nil {
			return nil, err
		}
		for _, part := range parts {
			all.Timeline.Merge(part.Timeline)
		}
		return all.Timeline, nil
	}
}

// watches says whether the loop has to do with host. This machine may have had another name.
func (a *app) watches(loop *live.Loop, host string) bool {
	return loop.Local != nil || slices.ContainsFunc(a.history.links, func(l *remote.Link) bool { return l.Name == host })
}

// eventsHere is what this machine's history holds since a moment, which may be zero.
func eventsHere(ctx context.Context, since time.Time) (events []monitor.Event, recorded bool, err error) {
	dir, err := historyDir()
	if err != nil {
		return nil, false, err
	}
	return replay.Events(ctx, dir, since, time.Now(), currentBoot(ctx))
}

func currentBoot(ctx context.Context) replay.Boot {
	booted, id := probe.Boot(ctx)
	return replay.Boot{Host: probe.Hostname(), ID: id, At: booted}
}

// offer sends v unless ctx ends first.
func offer[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

// eventsThere asks each ssh host for what its history holds. One that fails leaves the others' answers.
func (a *app) eventsThere(ctx context.Context, since time.Time) (events []monitor.Event, failed error) {
	for _, link := range a.history.links {
		var ask pastRequest
		if !since.IsZero() {
			ask.From = since.Add(-link.Skew(ctx))
		}
		packed, err := remote.Call[pastRequest, nothing, replay.Packed](ctx, link, callEvents, ask, nil)
		if _, cause := link.Opened(); cause != nil {
			err = fmt.Errorf("%s: %w", link.Name, cause)
		}
		for i, e := range packed.Events {
			// The first gap begins at since, give or take the clocks' difference.
			if e.Kind == monitor.Gap && e.Time.Before(since) {
				packed.Events[i].Time = since.UTC()
			}
		}
		events, failed = replay.Join(events, packed.Events), errors.Join(failed, err)
	}
	return events, failed
}
