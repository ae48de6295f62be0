package monitor_test

import (
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// watchWithTakeovers has another collector take over every ten rounds, after so many in which nobody watched.
// It returns the ids of all the requests that were ever shown, too.
func watchWithTakeovers(g generation, load traffic, from sources, unwatched int) (w watched, ids map[string]bool) {
	if g == ollama040 {
		load.slots = 1
	}
	w.simulation, ids = newSimulation(g, load, 1, 3*simRound), map[string]bool{}
	var m monitor.Monitor
	var began time.Duration
	send := func(s sample.Sample) {
		s.Host, s.Server, s.Mono, s.Time = "h", "s", w.now-began, time.Unix(1e9, 0).Add(w.now)
		m.Apply(s)
	}
	// past is the whole log so far, dated as of the simulation's start.
	var past []sample.LogFact
	for round := range 80 {
		w.stopped = round >= 55
		takeover := round%10 == 0
		length := simRound
		if takeover && round > 0 {
			length += time.Duration(unwatched) * simRound
		}
		w.runUntil(w.now + length)
		log := w.readLog()
		for _, f := range log.Facts {
			f.AgoMs -= w.now.Milliseconds()
			past = append(past, f)
		}
		if takeover {
			began, log = w.now, &sample.Log{Old: true, Facts: slices.Clone(past)}
			for i := range log.Facts {
				log.Facts[i].AgoMs += w.now.Milliseconds()
			}
			send(sample.Sample{Start: &sample.Start{Interval: simRound}})
			send(sample.Sample{Found: &sample.Found{Name: "s", Local: true, Instance: "1"}})
			send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Metered: true}}}})
		}
		send(sample.Sample{Activity: w.poll(from.slots, from.metrics)})
		if from.log {
			send(sample.Sample{Log: log})
		}
		send(sample.Sample{Tick: &sample.Tick{}})
		snapshot := m.Tick(time.Time{})
		w.entries = append(w.entries, snapshot.Servers[0])
		for _, r := range snapshot.Requests {
			ids[r.ID] = true
			if r.State.Ended() {
				w.ended = append(w.ended, r)
			}
		}
	}
	return w, ids
}

func TestChangeOfCollectorLosesNothingThatTheLogHas(t *testing.T) {
	for genName, g := range generations {
		for _, loadName := range []string{"one-short", "one-long", "three-long", "three-queueing"} {
			for _, unwatched := range []int{0, 10} {
				w, ids := watchWithTakeovers(g, loads[loadName], allSources["log"], unwatched)
				last, sent := w.entries[len(w.entries)-1], len(w.simulation.ended)
				generated, computed := maybe.Value(last.GeneratedTokens), maybe.Value(last.PromptTokens)
				if generated != w.generated || computed != w.computed || slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
					t.Errorf("%s, %s, %d: %d tokens for %d, and %d of prompts for %d, with the estimates %v",
						genName, loadName, unwatched, generated, w.generated, computed, w.computed, last.Estimated)
				}
				if len(w.ended) != sent || len(ids) != sent {
					t.Errorf("%s, %s, %d: %d rows and %d ids for %d requests", genName, loadName, unwatched, len(w.ended), len(ids), sent)
				}
			}
		}
	}
}

func TestChangeOfCollectorWithNoLogLeavesAnEstimate(t *testing.T) {
	w, _ := watchWithTakeovers(build11669, loads["one-short"], allSources["metrics"], 0)
	last := w.entries[len(w.entries)-1]
	got := maybe.Value(last.GeneratedTokens)
	if got > w.generated || off(float64(got), float64(w.generated)) > 0.2 || !slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
		t.Errorf("%d tokens for %d, with the estimates %v", got, w.generated, last.Estimated)
	}
}
