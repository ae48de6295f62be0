package monitor_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const simRound = 1250 * time.Millisecond

// spoiler makes a round of a log go wrong. It returns nil for one that was not read.
type spoiler func(round int, log *sample.Log) *sample.Log

// sources are what llmtop can read of a simulated server.
type sources struct {
	slots, metrics, log bool
	// spoil, if set, stands between the log and llmtop in each round.
	spoil spoiler
}

var (
	allSources = map[string]sources{
		"log":          {slots: true, log: true},
		"log+metrics":  {slots: true, metrics: true, log: true},
		"log-only":     {log: true},
		"metrics":      {slots: true, metrics: true},
		"metrics-only": {metrics: true},
		"neither":      {slots: true},
	}
	generations = map[string]generation{"5649": build5649, "9222": build9222, "11669": build11669, "ollama": ollama040}

	// A step takes 13 ms, so a round holds about 95.
	short, long = [2]int{20, 120}, [2]int{110, 400}
	tiny, chat  = [2]int{5, 30}, [2]int{10, 300}
	loads       = map[string]traffic{
		"one-short":        {users: 1, slots: 4, reply: short, prompt: chat, think: [2]int{1, 20}},
		"one-limited":      {users: 1, slots: 4, reply: short, prompt: chat, think: [2]int{1, 20}, limited: true},
		"one-pausing":      {users: 1, slots: 4, reply: short, prompt: chat, think: [2]int{200, 3000}},
		"one-tiny":         {users: 1, slots: 1, reply: tiny, prompt: tiny, think: [2]int{1, 100}},
		"one-long":         {users: 1, slots: 4, reply: long, prompt: [2]int{100, 5000}, think: [2]int{1, 2000}},
		"one-cancelling":   {users: 1, slots: 4, reply: short, prompt: chat, think: [2]int{3, 300}, cancel: 0.7},
		"one-autocomplete": {users: 1, slots: 4, reply: short, prompt: tiny, think: [2]int{3, 300}, cancel: 1},
		"three-long":       {users: 3, slots: 4, reply: long, prompt: chat, think: [2]int{1, 20}},
		"three-pausing":    {users: 3, slots: 4, reply: long, prompt: chat, think: [2]int{200, 3000}},
		"three-queueing":   {users: 3, slots: 1, reply: long, prompt: chat, think: [2]int{1, 20}},
		"three-tiny":       {users: 3, slots: 4, reply: tiny, prompt: tiny, think: [2]int{1, 20}},
		"three-cancelling": {users: 3, slots: 4, reply: long, prompt: chat, think: [2]int{3, 300}, cancel: 0.5},
	}
)

// watched is what llmtop showed of a simulation.
type watched struct {
	*simulation
	entries []monitor.Server
	spans   []time.Duration
	ended   []monitor.Request
}

// watch runs a simulation for two minutes, lets it drain, and takes a snapshot each round.
func watch(g generation, load traffic, from sources, seed uint64) watched {
	if g == ollama040 {
		load.slots = 1
	}
	w := watched{simulation: newSimulation(g, load, seed, 3*simRound)}
	var m monitor.Monitor
	send := func(s sample.Sample) {
		s.Host, s.Server, s.Mono, s.Time = "h", "s", w.now, time.Unix(1e9, 0).Add(w.now)
		m.Apply(s)
	}
	send(sample.Sample{Found: &sample.Found{Name: "s", Local: true}})
	model := sample.Model{Name: "m", Health: sample.Ready, Metered: from.slots || from.metrics}
	send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{model}}})
	var last time.Duration
	for round := range 125 {
		w.stopped = round >= 100
		w.runUntil(time.Duration(round+1) * simRound)
		if model.Metered {
			send(sample.Sample{Activity: w.poll(from.slots, from.metrics)})
		}
		span := w.now - last
		last = w.now
		// The log is read a moment after the polls.
		w.runUntil(w.now + time.Duration(round%2))
		log := w.readLog()
		if from.spoil != nil {
			log = from.spoil(round, log)
		}
		if from.log && log != nil {
			send(sample.Sample{Log: log})
		}
		send(sample.Sample{Tick: &sample.Tick{}})
		snapshot := m.Tick(time.Time{})
		w.entries, w.spans = append(w.entries, snapshot.Servers[0]), append(w.spans, span)
		w.ended = append(w.ended, slices.DeleteFunc(snapshot.Requests, func(r monitor.Request) bool { return !r.State.Ended() })...)
	}
	return w
}

// rated is the tokens that the rates stand for, and the number of rounds that had none.
func (w watched) rated() (tokens float64, unknown int) {
	for i, e := range w.entries {
		if e.DecodeTokS == nil && e.State == monitor.Busy {
			unknown++
		}
		tokens += maybe.Value(e.DecodeTokS) * w.spans[i].Seconds()
	}
	return tokens, unknown
}

// eachSimulation runs a check on every generation, set of sources and load that can go together.
func eachSimulation(t *testing.T, loads map[string]traffic, check func(t *testing.T, from sources, w watched)) {
	for genName, g := range generations {
		for sourceName, from := range allSources {
			if g == ollama040 && from.metrics {
				continue
			}
			for loadName, load := range loads {
				t.Run(fmt.Sprint(genName, "/", sourceName, "/", loadName), func(t *testing.T) {
					t.Parallel()
					for seed := range uint64(4) {
						check(t, from, watch(g, load, from, seed))
					}
				})
			}
		}
	}
}

// allowed is how far off a total may be, and whether it may be unknown instead.
func allowed(from sources, w watched) (share float64, orUnknown bool) {
	countsCancelled := w.cancel == 0 || w.zeroes()
	switch {
	case from.log, from.metrics && countsCancelled:
		return 0.01, false
	case w.users == 1:
		return 0.05, false
	case w.reply == tiny:
		return 0.2, true
	}
	return 0.1, false
}

func off(got, want float64) float64 { return math.Abs(got/want - 1) }

func TestFiguresMatchASimulatedServer(t *testing.T) {
	eachSimulation(t, loads, func(t *testing.T, from sources, w watched) {
		checkTotalsAndMeanRate(t, from, w)
		checkNoRoundIsFarOff(t, from, w)
		checkEachRequestIsOneRow(t, from, w)
	})
}

func checkTotalsAndMeanRate(t *testing.T, from sources, w watched) {
	share, orUnknown := allowed(from, w)
	last, truth := w.entries[len(w.entries)-1], float64(w.generated)
	marked := slices.Contains(last.Estimated, monitor.FigureGeneratedTokens)
	switch total := last.GeneratedTokens; {
	case total == nil && orUnknown:
		return
	case total == nil:
		t.Fatal("the total is unknown")
	case off(float64(*total), truth) > share:
		t.Errorf("the total is %.3f of the truth", float64(*total)/truth)
	case !marked && (*total != w.generated || !from.log && !from.metrics):
		t.Errorf("%d tokens for %d, not marked as an estimate", *total, w.generated)
	}

	tokens, unknown := w.rated()
	if !from.slots {
		// Without slots the rate of a reply under way is an estimate, or unknown.
		share = 0.1
		if unknown > 0 {
			tokens = max(tokens, truth)
		}
	}
	if off(tokens, truth) > share {
		t.Errorf("the mean rate is %.3f of the truth, with %d rounds unknown", tokens/truth, unknown)
	}
	if got := last.PromptTokens; got != nil && off(float64(*got), float64(w.computed)) > max(share, 0.1*w.cancel) {
		t.Errorf("prompt_tokens is %.3f of the truth", float64(*got)/float64(w.computed))
	} else if got == nil && (from.log || from.metrics) {
		t.Error("prompt_tokens is unknown")
	}
}

func checkNoRoundIsFarOff(t *testing.T, from sources, w watched) {
	fastest := 1 / simStep.Seconds()
	var generated int64
	var streams, firstTokens int
	for i, e := range w.entries {
		if got := maybe.Value(e.DecodeTokS); got > 2.5*fastest*float64(min(w.users, len(w.slots))) {
			t.Errorf("round %d: %.0f tok/s", i, got)
		}
		// Others' prompts slow a stream, but nothing speeds it up.
		if got := e.StreamTokS; got != nil && from.slots && (*got > 1.1*fastest || w.users == 1 && *got < 0.8*fastest) {
			t.Errorf("round %d: a stream of %.0f tok/s, where a step takes %v", i, *got, simStep)
		} else if got != nil {
			streams++
		}
		if got := maybe.Value(e.PromptTokS); got > 1.1/simPerPrompt.Seconds() {
			t.Errorf("round %d: prompts at %.0f tok/s", i, got)
		}
		if e.TTFTMs != nil {
			firstTokens++
		}
		if e.GeneratedTokens != nil && *e.GeneratedTokens < generated {
			t.Errorf("round %d: the total fell", i)
		}
		generated = max(generated, maybe.Value(e.GeneratedTokens))
	}
	// Nothing times a cancelled request but the log's own clock, which the oldest builds lack.
	timed := w.cancel < 1
	if firstTokens < 5 && from.log && timed {
		t.Errorf("only %d rounds have a first token's time", firstTokens)
	}
	clocked := from.log && w.generation != build5649
	counted := from.log || from.metrics
	if streams < 10 && (clocked || counted && timed) {
		t.Errorf("only %d rounds have a stream's speed", streams)
	}
}

func checkEachRequestIsOneRow(t *testing.T, from sources, w watched) {
	if !from.log {
		return
	}
	ids := map[string]bool{}
	for _, r := range w.ended {
		ids[r.ID] = true
	}
	if len(w.ended) != len(w.simulation.ended) || len(ids) != len(w.ended) {
		t.Fatalf("%d rows with %d ids for %d requests", len(w.ended), len(ids), len(w.simulation.ended))
	}
	for _, want := range w.simulation.ended {
		if want.giveUp > 0 {
			continue
		}
		firstToken := want.replyAt - want.began
		if w.generation == ollama040 { // whose log has the wait
			firstToken = want.replyAt - want.arrived
		}
		matches := func(r monitor.Request) bool {
			counts := maybe.Value(r.GenTokens) == want.generated && maybe.Value(r.PromptTokens) == want.prompt
			return counts && r.State == requests.Done && math.Abs(maybe.Value(r.TTFTMs)-firstToken.Seconds()*1000) < 1
		}
		if !slices.ContainsFunc(w.ended, matches) {
			t.Fatalf("no row for %+v", want)
		}
	}
}

func TestCountsStayExactOnACrowdedMachine(t *testing.T) {
	t.Parallel()
	load := traffic{users: 3, slots: 4, reply: short, prompt: tiny, think: [2]int{1, 60}, limited: true, crowded: true}
	for genName, g := range generations {
		for source, seeds := range map[string]uint64{"log": 5, "log+metrics": 5, "metrics": 80} {
			from := allSources[source]
			if g == ollama040 && from.metrics {
				continue
			}
			for seed := range seeds {
				w := watch(g, load, from, seed)
				last := w.entries[len(w.entries)-1]
				got := maybe.Value(last.GeneratedTokens)
				if got != w.generated || slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
					t.Errorf("%s, %s, seed %d: %d tokens for %d, with the estimates %v", genName, source, seed, got, w.generated, last.Estimated)
				}
			}
		}
	}
}

func TestEmbeddingsAreBusyAndNeverGenerate(t *testing.T) {
	embedding := map[string]traffic{"embedding": {users: 2, slots: 4, reply: tiny, prompt: chat, think: [2]int{1, 300}, embed: true}}
	eachSimulation(t, embedding, func(t *testing.T, from sources, w watched) {
		for i, e := range w.entries {
			if maybe.Value(e.GeneratedTokens) != 0 || maybe.Value(e.DecodeTokS) != 0 {
				t.Fatalf("round %d: %d tokens at %v tok/s", i, maybe.Value(e.GeneratedTokens), maybe.Value(e.DecodeTokS))
			}
			if i > 4 && i < 100 && e.State != monitor.Busy {
				t.Fatalf("round %d: %s", i, e.State)
			}
		}
		got := w.entries[len(w.entries)-1].PromptTokens
		counted := from.log || from.metrics && w.zeroes()
		if counted && maybe.Value(got) != w.computed || !counted && got != nil {
			t.Errorf("prompt_tokens is %d (known: %v), the truth %d", maybe.Value(got), got != nil, w.computed)
		}
	})
}

func TestLogThatFailsLeavesACloseEstimate(t *testing.T) {
	faulty := func(round int) bool { return round >= 20 && round < 70 }
	faults := map[string]func() spoiler{
		"flooding": func() spoiler {
			return func(round int, log *sample.Log) *sample.Log {
				if faulty(round) {
					return &sample.Log{Lost: true, Facts: log.Facts[len(log.Facts)/2:]}
				}
				return log
			}
		},
		"held up": func() spoiler {
			var held []sample.LogFact
			return func(round int, log *sample.Log) *sample.Log {
				for i := range held {
					held[i].AgoMs += simRound.Milliseconds()
				}
				held = append(held, log.Facts...)
				if faulty(round) {
					return nil
				}
				log, held = &sample.Log{Facts: held}, nil
				return log
			}
		},
	}
	for name, fault := range faults {
		for genName, g := range generations {
			w := watch(g, loads["one-short"], sources{slots: true, log: true, spoil: fault()}, 1)
			last := w.entries[len(w.entries)-1]
			got := float64(maybe.Value(last.GeneratedTokens))
			if off(got, float64(w.generated)) > 0.05 || !slices.Contains(last.Estimated, monitor.FigureGeneratedTokens) {
				t.Errorf("%s, %s: %.0f tokens for %d, with the estimates %v", name, genName, got, w.generated, last.Estimated)
			}
		}
	}
}
