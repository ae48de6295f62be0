package monitor_test

import (
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// slowEvents plays a server whose baseline was 100 tok/s for one stream. Each
// speed is kept up for 20 rounds, by streams that hold so many tokens.
func slowEvents(streams int, held *int64, speeds ...int64) []monitor.Event {
	best := sample.BaselinePoint{Version: "b9222", Context: new(int64(4096)), GPUShare: new(1.0), Flags: []string{"-ngl", "-1", "-t", "8", "--port", "1"}}
	return slowAgainst(best, streams, held, speeds...)
}

// slowAgainst with no streams plays a server that shows only a count of tokens.
func slowAgainst(best sample.BaselinePoint, streams int, held *int64, speeds ...int64) []monitor.Event {
	best.Concurrency, best.Depth, best.StreamTokS = 1, 200, 100
	if best.Replies == 0 {
		best.Run = "best"
	}
	var m monitor.Monitor
	var now time.Duration
	var events []monitor.Event
	feed := func(s sample.Sample) {
		if s.Host, s.Mono, s.Time = "box", now, time.Unix(1e9, 0).Add(now); s.Start == nil && s.Tick == nil {
			s.Server = "8080"
		}
		snapshot, _ := m.Feed(s)
		for _, e := range snapshot.Events {
			if e.Kind == monitor.Slow {
				events = append(events, e)
			}
		}
	}
	feed(sample.Sample{Start: &sample.Start{Interval: time.Second}})
	feed(sample.Sample{Found: &sample.Found{Name: "llama-server :8080"}})
	feed(sample.Sample{Status: &sample.Status{Health: sample.Ready, Version: "b9300", Models: []sample.Model{{
		Name: "m", Health: sample.Ready, Metered: true, Context: new(int64(32768)), LoadedBytes: new(int64(100)), VRAMBytes: new(int64(60)),
		Settings: &sample.Settings{Flags: []string{"--port", "2", "-t", "8", "-ngl", "20"}},
	}}}})
	feed(sample.Sample{Model: "m", Baseline: &sample.Baseline{Points: []sample.BaselinePoint{best}}})
	var task, decoded int64
	var total float64
	for _, speed := range speeds {
		for round := range 20 {
			if round%10 == 0 {
				task, decoded = task+1, 0
			}
			now, decoded = now+time.Second, decoded+speed
			var slots []sample.Slot
			for i := range int64(streams) {
				slots = append(slots, sample.Slot{ID: i, Busy: true, Task: new(task*8 + i), Decoded: decoded, Held: held})
			}
			activity := &sample.Activity{Slots: slots}
			if total += float64(speed); streams == 0 {
				activity = &sample.Activity{Estimated: true, Generated: new(total), Running: new(int64(1))}
			}
			feed(sample.Sample{Activity: activity})
			feed(sample.Sample{Tick: &sample.Tick{}})
		}
	}
	return events
}

func TestSlowNamesWhatChanged(t *testing.T) {
	events := slowEvents(1, new(int64(300)), 40, 40)
	want := "llama-server :8080 generates 40.0 tok/s a stream, 40% of its best 100; changed since: " +
		"placement 100% → 60% on GPU; context 4096 → 32768; flags -ngl -1 → -ngl 20; version b9222 → b9300"
	if len(events) != 1 || events[0].Message != want || events[0].Confidence != monitor.Certain {
		t.Errorf("got %+v", events)
	}
	if events = slowEvents(1, nil, 40); len(events) != 1 || events[0].Confidence != monitor.Likely || !strings.Contains(events[0].Evidence[1], "or more") {
		t.Errorf("with depth unknown, got %+v", events)
	}
}

func TestSlowNeedsALikeLoadAndALastingLoss(t *testing.T) {
	shallow := new(int64(300))
	for name, c := range map[string]struct {
		events []monitor.Event
		want   int
	}{
		"a little slower":   {slowEvents(1, shallow, 80, 80), 0},
		"more streams":      {slowEvents(2, shallow, 40, 40), 0},
		"far deeper":        {slowEvents(1, new(int64(20000)), 40, 40), 0},
		"half recovered":    {slowEvents(1, shallow, 40, 75, 40), 1},
		"recovered between": {slowEvents(1, shallow, 40, 100, 40), 2},
	} {
		if len(c.events) != c.want {
			t.Errorf("%s: %d events, want %d", name, len(c.events), c.want)
		}
	}
}

func TestSlowNeedsACauseWherePromptsCannotBeSeen(t *testing.T) {
	same := sample.BaselinePoint{Version: "b9300"}
	if events := slowAgainst(same, 0, nil, 40, 40); len(events) != 0 {
		t.Errorf("with nothing changed, got %+v", events)
	}
	if events := slowAgainst(same, 1, nil, 40, 40); len(events) != 1 {
		t.Errorf("with slots in sight, got %+v", events)
	}
	if events := slowEvents(0, nil, 40, 40); len(events) != 1 || !strings.Contains(events[0].Message, "placement") {
		t.Errorf("with a cause, got %+v", events)
	}
}

func TestSlowNeedsNoSavedSweep(t *testing.T) {
	usual := sample.BaselinePoint{Version: "b9222", Replies: 12, Until: time.Unix(1e9, 0).AddDate(0, 0, -5)}
	events := slowAgainst(usual, 1, new(int64(300)), 62, 62)
	want := "llama-server :8080 is 38% slower since " + usual.Until.Weekday().String() + ": build 9222 to 9300"
	if len(events) != 1 || events[0].Message != want {
		t.Errorf("got %+v", events)
	}
	if events = slowAgainst(usual, 1, new(int64(1000)), 62, 62); len(events) != 0 {
		t.Errorf("at five times the usual depth, got %+v", events)
	}
}
