package scene

import (
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
)

func TestTodayIsTheHistoryAndTheRoundsAfterIt(t *testing.T) {
	noon := time.Date(2026, 12, 25, 12, 0, 0, 0, time.Local)
	s := Scene{Interval: time.Second}
	// In each round a request of 10 tokens ends, and the GPU takes 1 Wh.
	round := func(at time.Time) {
		s.kept.today.add(&monitor.Snapshot{
			Time: at, Hosts: []monitor.Host{{Name: "box", GPUs: []monitor.GPU{{PowerWatts: new(3600.0)}}}},
			Servers:  []monitor.Server{{ID: "box/1", Host: "box", Model: new("m"), State: monitor.Busy, GPUs: []int{0}}},
			Requests: []monitor.Request{{ServerID: "box/1", State: requests.Done, Started: at, GenTokens: new(int64(10))}},
		}, s.Interval)
	}
	for second := range 4 {
		round(noon.Add(time.Duration(second) * time.Second))
	}
	// The history was read after the second round, and comes after the fourth.
	s.RecallToday(noon.Add(time.Second), map[string]Totals{"box/1": {Requests: 100, GenTokens: 1000, EnergyWh: new(50.0)}})
	round(noon.Add(4 * time.Second))
	if got := s.Today("box/1"); got.Requests != 103 || got.GenTokens != 1030 || *got.EnergyWh != 53 {
		t.Errorf("got %+v, with %v Wh", got, *got.EnergyWh)
	}
	round(noon.Add(12 * time.Hour))
	if got := s.Today("box/1"); got.Requests != 1 {
		t.Errorf("after midnight: %+v", got)
	}
}
