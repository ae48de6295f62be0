package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/pause"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
)

// FindEvents joins what was recorded, here and on the ssh hosts, with the kills that containers,
// cgroups and logs still show. since may be zero.
func FindEvents(ctx context.Context, options Options, since time.Time) ([]monitor.Event, error) {
	s, err := Open(ctx, options)
	if err != nil {
		return nil, err
	}
	var kills monitor.Monitor
	s.OnSample(func(in sample.Sample) {
		if in.Death != nil {
			kills.Apply(in)
		}
	})
	firstRound := s.Subscribe(ctx)
	stop := s.Start(ctx)
	<-firstRound
	s.awaitPastKills(ctx)
	problems, _ := s.Daemons(ctx)
	for _, problem := range problems {
		s.warn(problem)
	}
	there, err := s.eventsThere(ctx, since)
	stop()

	here, recorded, failed := eventsHere(ctx, since)
	if damage := HistoryDamage(ctx, since); damage != "" {
		s.warn(damage + ": what they held may be missing here, and is missing in `llmtop replay`")
	}
	if failed != nil {
		s.warn("the history cannot be read: " + failed.Error())
	} else if !recorded && s.WatchesHere() {
		s.warn("nothing was ever recorded here: `llmtop doctor` says how to keep a history")
	}
	here = slices.DeleteFunc(here, func(e monitor.Event) bool { return !s.concerns(e) })
	return replay.Join(replay.Join(there, here), kills.Tick(time.Now()).Events), cmp.Or(ctx.Err(), err)
}

// keepToTargets drops the events of servers that no target names. The collector reports every death that it sees.
func (s *Session) keepToTargets() {
	s.OnSample(func(in sample.Sample) {
		if in.Found != nil {
			s.named.Store(in.ServerID().String(), true)
		}
	})
	s.KeepEvents(func(e monitor.Event) bool {
		// A death with no known server is kept only with --log, which can be its source. Otherwise another llmtop's discovery found it.
		mayBeOurs := !e.IsDeath() || len(s.options.Logs) > 0
		ofNoServer := e.ServerID == nil && mayBeOurs
		return ofNoServer || s.concerns(e)
	})
}

// concerns says whether an event is of the session's targets.
func (s *Session) concerns(e monitor.Event) bool {
	if s.options.Discover || s.Link(e.Host) != nil {
		return true
	}
	if e.ServerID != nil {
		_, named := s.named.Load(*e.ServerID)
		return named
	}
	ofTheMachine := e.Kind == monitor.Reboot || e.Kind == monitor.Gap
	return ofTheMachine && s.WatchesHere() && e.Host == s.host
}

// awaitPastKills returns once the kills from before the session began have gone out as samples.
func (s *Session) awaitPastKills(ctx context.Context) {
	for s.WatchesHere() {
		unnamed, err := hubPastKills.askAcrossTakeover(ctx, s.local, nothing{})
		if unnamed > 0 {
			s.warn(fmt.Sprintf("the kernel's count of OOM kills since boot is %d, and only root and the group adm can read whom it killed", unnamed))
		}
		if err == nil || !pause.For(ctx, lockRetry) { // it fails while the collector starts or changes
			return
		}
	}
}

// eventsHere is what this machine's history holds since a moment, which may be zero.
func eventsHere(ctx context.Context, since time.Time) (events []monitor.Event, recorded bool, err error) {
	dir, err := HistoryDir()
	if err != nil {
		return nil, false, err
	}
	flushHistory(ctx)
	return replay.Events(ctx, dir, since, time.Now(), currentBoot(ctx))
}

// eventsThere asks each ssh host for what its history holds. One that fails leaves the others' answers.
func (s *Session) eventsThere(ctx context.Context, since time.Time) (events []monitor.Event, failed error) {
	for _, link := range s.links {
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
