package scene

import (
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/ui/format"
)

// Totals are what a server's requests did since midnight, as `llmtop usage` sums them.
type Totals struct {
	Requests, PromptTokens, GenTokens int64
	RecomputedSeconds                 float64
	EnergyWh                          *float64
	Estimated                         bool
}

// today are the totals of each server, by its id.
type today struct {
	day    time.Time
	totals map[string]Totals
}

// Today are a server's totals.
func (s *Scene) Today(serverID string) Totals { return s.onScreen().today.totals[serverID] }

// RecallToday takes the totals that the history has. The history can lag, or have been
// off, so a server keeps its own count where that is the higher.
func (s *Scene) RecallToday(day time.Time, totals map[string]Totals) {
	t := &s.kept.today
	if !t.day.IsZero() && !format.SameDay(day, t.day) {
		return
	}
	t.begin(day)
	for id, recorded := range totals {
		own := t.totals[id]
		if own.Requests > recorded.Requests {
			own.EnergyWh = recorded.EnergyWh
			recorded = own
		}
		t.totals[id] = recorded
	}
}

func (t *today) begin(now time.Time) {
	if t.totals == nil || !format.SameDay(now, t.day) {
		t.day, t.totals = now, map[string]Totals{}
	}
}

func (t *today) add(now time.Time, requests []monitor.Request) {
	t.begin(now)
	for i := range requests {
		r := &requests[i]
		if !r.State.Ended() {
			continue
		}
		sum := t.totals[r.ServerID]
		sum.Requests++
		sum.PromptTokens += maybe.Or(r.PromptTokens, 0)
		sum.GenTokens += maybe.Or(r.GenTokens, 0)
		sum.RecomputedSeconds += maybe.Or(r.RecomputedSeconds, 0)
		sum.Estimated = sum.Estimated || CountsEstimated(r)
		t.totals[r.ServerID] = sum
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
