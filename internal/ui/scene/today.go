package scene

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/usage"
)

// Totals are what a server's requests did since midnight, as `llmtop usage` sums them.
type Totals struct {
	Requests, PromptTokens, GenTokens int64
	RecomputedSeconds                 float64
	EnergyWh                          *float64
	Estimated                         bool
}

// TotalsOf takes lines that are grouped by server.
func TotalsOf(lines []usage.Line) map[string]Totals {
	totals := make(map[string]Totals, len(lines))
	for _, l := range lines {
		counts := []usage.Figure{usage.FigureRequests, usage.FigurePromptTokens, usage.FigureGenTokens}
		guessed := slices.ContainsFunc(l.Estimated, func(f usage.Figure) bool { return slices.Contains(counts, f) })
		worked := maybe.Value(l.Requests) > 0 || maybe.Value(l.BusySeconds) > 0
		incomplete := l.Requests == nil || l.PromptTokens == nil || l.GenTokens == nil
		totals[maybe.Value(l.Group)] = Totals{
			Requests: maybe.Value(l.Requests), PromptTokens: maybe.Value(l.PromptTokens), GenTokens: maybe.Value(l.GenTokens),
			RecomputedSeconds: maybe.Value(l.RecomputedSeconds), EnergyWh: l.EnergyWh, Estimated: guessed || (worked && incomplete),
		}
	}
	return totals
}

func (t Totals) plus(more Totals) Totals {
	t.Requests += more.Requests
	t.PromptTokens += more.PromptTokens
	t.GenTokens += more.GenTokens
	t.RecomputedSeconds += more.RecomputedSeconds
	t.Estimated = t.Estimated || more.Estimated
	if more.EnergyWh != nil {
		t.EnergyWh = new(maybe.Value(t.EnergyWh) + *more.EnergyWh)
	}
	return t
}

// today are the totals of each server, by its id.
type today struct {
	day    time.Time
	totals map[string]Totals

	keeper *usage.Keeper
	// recent is what the last rounds added, which the history may not have held yet when it was read.
	recent []addition
}

type addition struct {
	at     time.Time
	server string
	Totals
}

// slowestRecall is how long reading the history may take.
const slowestRecall = 3 * time.Minute

// Today are a server's totals.
func (s *Scene) Today(serverID string) Totals { return s.onScreen().today.totals[serverID] }

// RecallToday takes the totals that a history has up to a moment. It can have been
// off, so a server keeps its own count where that is the higher.
func (s *Scene) RecallToday(until time.Time, totals map[string]Totals) {
	t := &s.kept.today
	if !t.day.IsZero() && !format.SameDay(until, t.day) {
		return
	}
	t.begin(until)
	for id, recorded := range totals {
		for _, later := range t.recent {
			if later.server == id && later.at.After(until) {
				recorded = recorded.plus(later.Totals)
			}
		}
		own := t.totals[id]
		if recorded.Requests >= own.Requests && recorded.GenTokens >= own.GenTokens {
			t.totals[id] = recorded
		}
	}
}

func (t *today) begin(now time.Time) {
	if t.totals == nil || !format.SameDay(now, t.day) {
		t.day, t.totals, t.recent = now, map[string]Totals{}, nil
	}
}

func (t *today) add(snapshot *monitor.Snapshot, interval time.Duration) {
	now := snapshot.Time
	t.begin(now)
	if t.keeper == nil {
		t.keeper = usage.KeeperFrom(snapshot)
	}
	t.keeper.Add(snapshot, interval)
	sum := usage.Sum{By: usage.ByServer}
	sum.Add(t.keeper.Take(), usage.Filter{})
	for id, more := range TotalsOf(sum.Lines(now, now, nil)) {
		if more != (Totals{}) {
			t.totals[id] = t.totals[id].plus(more)
			t.recent = append(t.recent, addition{now, id, more})
		}
	}
	for len(t.recent) > 0 && now.Sub(t.recent[0].at).Abs() > slowestRecall {
		t.recent = t.recent[1:]
	}
}

// CountsEstimated is true of a request whose tokens were not counted exactly.
func CountsEstimated(r *monitor.Request) bool {
	for _, figure := range r.Estimated {
		if figure == monitor.FigureGenTokens || figure == monitor.FigurePromptTokens {
			return true
		}
	}
	return false
}
