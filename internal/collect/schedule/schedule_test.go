package schedule

import (
	"slices"
	"testing"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

const round = 1250 * time.Millisecond

var (
	oldBuild    = engines.Manners{Silence: 1100 * time.Millisecond, KeepsAwake: true}
	withMetrics = engines.Manners{Silence: 1100 * time.Millisecond, SilenceEvery: 5 * time.Second, KeepsAwake: true, CanGlance: true}
)

func TestNext(t *testing.T) {
	// Each case changes a local server that has been idle for a minute.
	byURL := func(s *Server, m *Model) { s.Local, s.AskedAt, m.ReadAt = false, ago(round), ago(round) }
	viaWorker := func(s *Server, m *Model) { s.OnlyWorkers, m.Direct = true, false }
	down := func(s *Server, m *Model) { s.Unsettled, m.Health = true, sample.Down }
	stirsAtBedtime := func(_ *Server, m *Model) { m.SleepAfter, m.UsedCPU = time.Minute, true }
	generates := func(s *Server, m *Model) {
		s.Changed, s.AskedAt = true, ago(2*round)
		m.Busy, m.UsedCPU, m.ReadAt = true, true, ago(round)
		m.Manners, m.CommandKnown = oldBuild, true
	}
	for _, c := range []struct {
		name   string
		base   func(*Server, *Model)
		change func(*Server, *Model)
		status bool
		step   Step
	}{
		{name: "idle", step: Step{Action: Rest}},
		{"never asked", nil, func(s *Server, m *Model) { s.AskedAt, m.History = time.Time{}, History{} }, true, Step{Action: Read}},
		{"heartbeat", nil, func(s *Server, _ *Model) { s.AskedAt = ago(121 * time.Second) }, true, Step{Action: Rest}},
		{"used CPU time", nil, func(_ *Server, m *Model) { m.UsedCPU = true }, true, Step{Action: Read}},
		{"holds work without using CPU time", nil, func(_ *Server, m *Model) { m.Busy = true }, true, Step{Action: Read}},
		{"reading in flight", nil, func(_ *Server, m *Model) { m.UsedCPU, m.Reading = true, true }, false, Step{Action: Skip}},
		{"frozen with a caller", nil, func(s *Server, _ *Model) { s.CallerWaits = true }, true, Step{Action: Read}},
		{"uses CPU time in its sleep", nil, func(s *Server, m *Model) {
			s.Changed, m.UsedCPU, m.Health = true, true, sample.Sleeping
		}, true, Step{Action: Rest}},
		{"may have fallen asleep", nil, func(_ *Server, m *Model) { m.SleepAfter = 30 * time.Second }, true, Step{Action: Rest}},
		{"asked since it may have", nil, func(s *Server, m *Model) {
			m.SleepAfter, s.AskedAt = 30*time.Second, ago(time.Second)
		}, false, Step{Action: Rest}},
		{"just read for the first time", nil, func(_ *Server, m *Model) { m.FirstReadAt = ago(round) }, true, Step{Action: Rest}},
		{"an old build gets its silence", nil, func(_ *Server, m *Model) {
			m.Busy, m.Manners, m.ReadAt = true, oldBuild, ago(250*time.Millisecond)
		}, true, Step{Read, 850 * time.Millisecond}},
		{"a new build has had one lately", nil, func(_ *Server, m *Model) {
			m.Busy, m.Manners, m.ReadAt = true, withMetrics, ago(250*time.Millisecond)
			m.SilentAt = ago(4 * time.Second)
		}, true, Step{Action: Read}},

		{name: "generates, and gave its status lately", base: generates, step: Step{Action: Read}},
		{"the same, 6 s ago", generates, func(s *Server, _ *Model) { s.AskedAt = ago(6 * time.Second) }, true, Step{Action: Read}},
		{"the same, but can load others", generates, func(s *Server, _ *Model) { s.Several = true }, true, Step{Action: Read}},
		{"the same, but sleeps", generates, func(_ *Server, m *Model) { m.SleepAfter = time.Second }, true, Step{Action: Read}},
		{"the same, but may sleep", generates, func(_ *Server, m *Model) { m.CommandKnown = false }, true, Step{Action: Read}},
		{"the same, but has not answered", generates, func(_ *Server, m *Model) { m.Reading = true }, true, Step{Action: Skip}},

		{name: "stirs when it is due to sleep", base: stirsAtBedtime, status: true, step: Step{Action: Postpone}},
		{"works hard then", stirsAtBedtime, func(_ *Server, m *Model) { m.WorkedHard = true }, true, Step{Action: Read}},
		{"has a caller then", stirsAtBedtime, func(s *Server, _ *Model) { s.CallerWaits = true }, true, Step{Action: Read}},
		{"stirs well before", stirsAtBedtime, func(_ *Server, m *Model) { m.ReadAt = ago(58 * time.Second) }, true, Step{Action: Read}},
		{"has stayed awake", stirsAtBedtime, func(_ *Server, m *Model) {
			m.UsedCPU, m.ReadAt = false, ago(63*time.Second)
			m.History = m.Postponed()
		}, true, Step{Action: Read}},
		{"gives no status while it frees its model", stirsAtBedtime, func(s *Server, m *Model) {
			s.Overdue, m.WorkedHard, m.ReadAt = true, true, ago(71*time.Second)
		}, true, Step{Action: Skip}},

		{"only its worker runs", viaWorker, func(_ *Server, m *Model) { m.UsedCPU = true }, false, Step{Action: Read}},
		{"it ran, above its worker", viaWorker, func(s *Server, _ *Model) { s.Changed = true }, true, Step{Action: Rest}},
		{"the same, just listed", viaWorker, func(s *Server, _ *Model) { s.Changed, s.AskedAt = true, ago(round) }, false, Step{Action: Rest}},
		{"frozen worker with a caller", viaWorker, func(s *Server, _ *Model) { s.CallerWaits = true }, true, Step{Action: Read}},

		{name: "by URL", base: byURL, status: true, step: Step{Action: Read}},
		{"by URL, with harmless metrics", byURL, func(_ *Server, m *Model) { m.Manners = withMetrics }, true, Step{Action: Glance}},
		{"the same, at work", byURL, func(_ *Server, m *Model) { m.Manners, m.Busy = withMetrics, true }, true, Step{Action: Read}},
		{"in a gap", byURL, func(_ *Server, m *Model) { m.Manners, m.Gap = oldBuild, time.Minute }, true, Step{LeaveAlone, time.Minute}},
		{"at a gap's end", byURL, func(_ *Server, m *Model) {
			m.Manners, m.Gap, m.ReadAt = oldBuild, time.Minute, ago(time.Minute)
		}, true, Step{Action: Read}},
		{"a caller ends a gap", byURL, func(s *Server, m *Model) {
			m.Manners, m.Gap, s.CallerWaits = oldBuild, time.Minute, true
		}, true, Step{Action: Read}},
		{"a key ends a gap", byURL, func(_ *Server, m *Model) {
			m.Manners, m.Gap = oldBuild, time.Minute
			m.History = m.Renewed(now)
		}, true, Step{Action: Read}},
		{"no gap for what cannot sleep", byURL, func(_ *Server, m *Model) { m.Gap = time.Minute }, true, Step{Action: Read}},
		{"its readings fail", byURL, func(_ *Server, m *Model) { m.Failures, m.Unsure = 3, true }, true, Step{Action: Skip}},

		{"nothing listens", down, func(s *Server, _ *Model) { s.AskedAt = ago(round) }, true, Step{Action: Skip}},
		{"failing", down, func(s *Server, _ *Model) { s.Failures, s.AskedAt, s.Changed = 4, ago(7*time.Second), true }, false, Step{Action: Skip}},
		{"failing for long", down, func(s *Server, _ *Model) { s.Failures, s.AskedAt = 9999, ago(15*time.Second) }, true, Step{Action: Skip}},
		{"unrecognised", down, func(s *Server, _ *Model) { s.Unrecognised, s.AskedAt = true, ago(4*time.Second) }, false, Step{Action: Skip}},
	} {
		s := Server{Local: true, AskedAt: ago(time.Minute)}
		m := Model{Health: sample.Ready, Direct: true, History: History{FirstReadAt: ago(time.Hour), ReadAt: ago(time.Minute)}}
		for _, change := range []func(*Server, *Model){c.base, c.change} {
			if change != nil {
				change(&s, &m)
			}
		}
		s.Models = []Model{m}
		if got := Next(s, now); got.Status != c.status || got.Steps[0] != c.step {
			t.Errorf("%s: %+v, want status %v and %+v", c.name, got, c.status, c.step)
		}
	}
}

func TestOneModelsCallerDoesNotKeepAnotherAwake(t *testing.T) {
	idle := Model{Health: sample.Ready, Direct: true, History: History{ReadAt: ago(round)}}
	busy := idle
	busy.Busy = true
	plan := Next(Server{Local: true, CallerWaits: true, AskedAt: ago(round), Models: []Model{idle, busy}}, now)
	if want := []Step{{Action: Rest}, {Action: Read}}; !slices.Equal(plan.Steps, want) {
		t.Errorf("%+v, want %+v", plan.Steps, want)
	}
}

// watchIdle watches an old build by URL, in virtual time, until it sleeps or three hours have passed.
func watchIdle(m *Model, clock *time.Time, sleepAfter time.Duration) (took, longestUnasked time.Duration) {
	began := *clock
	m.Health = sample.Ready
	m.History = m.AfterReading(Outcome{Worked: true}, began)
	for ; clock.Sub(began) < 3*time.Hour; *clock = clock.Add(round) {
		unasked := clock.Sub(m.ReadAt)
		longestUnasked = max(longestUnasked, unasked)
		if unasked >= sleepAfter {
			m.History = m.AfterSleep()
			break
		}
		if Next(Server{Models: []Model{*m}}, *clock).Steps[0].Action == Read {
			m.History = m.AfterReading(Outcome{}, *clock)
		}
	}
	return clock.Sub(began), longestUnasked
}

func TestServerWatchedByURLFallsAsleepAndSoonerTheNextTime(t *testing.T) {
	for _, sleepAfter := range []time.Duration{3 * time.Second, time.Minute, 5 * time.Minute, 20 * time.Minute} {
		m, clock := Model{Manners: oldBuild}, now
		first, _ := watchIdle(&m, &clock, sleepAfter)
		second, _ := watchIdle(&m, &clock, sleepAfter)
		soonest := 5*time.Minute + sleepAfter
		if first < soonest || first > soonest+2*sleepAfter+3*round || second < soonest || second > soonest+3*round {
			t.Errorf("set to sleep after %v, it slept after %v and then after %v", sleepAfter, first, second)
		}
	}
}

func TestServerThatNeverSleepsIsReadEveryRoundAgain(t *testing.T) {
	m, clock := Model{Manners: oldBuild}, now
	if _, longest := watchIdle(&m, &clock, 1000*time.Hour); longest < 20*time.Minute || longest > 21*time.Minute {
		t.Errorf("the longest gap was %v", longest)
	}
	if _, longest := watchIdle(&m, &clock, 1000*time.Hour); longest > round {
		t.Errorf("in its next idle spell, it had a gap of %v", longest)
	}
}

func TestNewBuildAtWorkGetsASilenceNowAndThen(t *testing.T) {
	m := Model{Health: sample.Ready, Manners: withMetrics, UsedCPU: true}
	var silences int
	for clock := now; clock.Sub(now) < time.Minute; clock = clock.Add(250 * time.Millisecond) {
		clock = clock.Add(stepFor(m, true, false, clock).Wait)
		if m.Busy && clock.Sub(m.ReadAt) > time.Second {
			silences++
		}
		m.History = m.BeforeReading(withMetrics.Silence, clock).AfterReading(Outcome{Busy: true, Worked: true}, clock)
	}
	if silences != 10 {
		t.Errorf("%d silences in a minute, want one about every 6 s", silences)
	}
}
