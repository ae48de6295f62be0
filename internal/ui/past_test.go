package ui

import (
	"testing"
	"time"

	"llmtop/internal/monitor"
)

func TestRecordedKillIsNotListedAgainForItsCount(t *testing.T) {
	recorded, counted := kill(noon.Add(-5*time.Hour)), kill(noon)
	counted.PostMortem = &monitor.PostMortem{Earliest: new(noon.Add(-24 * time.Hour))}
	for _, historyFirst := range []bool{true, false} {
		s, first := newScreen(120, 40, Options{}), bare(0)
		first.Events = []monitor.Event{counted, counted}
		if past := (Past{Events: []monitor.Event{recorded}}); historyFirst {
			s.give(past)
			s.give(first)
		} else {
			s.give(first)
			s.give(past)
		}
		if len(s.events) != 2 || !s.events[0].Time.Equal(recorded.Time) {
			t.Errorf("history first: %v; of two kills, one recorded, it lists %+v", historyFirst, s.events)
		}
	}
}
