package monitor_test

import (
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func TestEachTokenIsCountedOnce(t *testing.T) {
	type round struct {
		slot     sample.Slot
		finished float64
		// made is what the server generated since the round before.
		made float64
	}
	busy := func(task, decoded int64) sample.Slot { return sample.Slot{Busy: true, Task: &task, Decoded: decoded} }
	idle := func(task, decoded int64) sample.Slot { return sample.Slot{Task: &task, Decoded: decoded} }
	stale := func(s sample.Slot) sample.Slot { s.Stale = true; return s }
	cut := func(s sample.Slot) sample.Slot { s.Cut = true; return s }
	for name, rounds := range map[string][]round{
		"the counter jumps at a request's end":      {{busy(1, 40), 0, 40}, {busy(1, 90), 0, 50}, {idle(1, 100), 100, 10}, {idle(1, 100), 100, 0}},
		"short requests between readings":           {{idle(9, 5), 15, 15}, {idle(20, 5), 35, 20}},
		"a reused slot shows the old count":         {{busy(1, 50), 0, 50}, {idle(1, 80), 80, 30}, {stale(busy(90, 80)), 80, 0}, {busy(90, 20), 80, 20}},
		"the old count holds the last tokens":       {{busy(1, 50), 0, 50}, {stale(busy(90, 80)), 80, 30}, {busy(90, 95), 80, 95}},
		"a cancelled request is not in the counter": {{busy(1, 50), 0, 50}, {cut(idle(1, 70)), 0, 20}, {busy(77, 70), 0, 0}, {idle(180, 7), 107, 107}},
		"a request ends between the two reads":      {{busy(1, 50), 0, 50}, {idle(1, 100), 0, 50}, {idle(1, 100), 100, 0}},
		"an idle slot is zeroed":                    {{busy(1, 50), 0, 50}, {idle(1, 0), 80, 30}},
		"an embedding keeps the old count":          {{busy(1, 50), 0, 50}, {idle(1, 80), 80, 30}, {idle(90, 80), 80, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newServerRig()
			r.read(sample.Activity{Slots: []sample.Slot{{}}, Finished: &sample.Counter{}})
			var total float64
			for i, round := range rounds {
				total += round.made
				e := r.read(sample.Activity{Slots: []sample.Slot{round.slot}, Finished: &sample.Counter{Value: round.finished}})
				if *e.DecodeTokS != round.made || *e.GeneratedTokens != int64(total) {
					t.Fatalf("round %d: %v tok/s and %d in all, want %v and %v", i, *e.DecodeTokS, *e.GeneratedTokens, round.made, total)
				}
			}
		})
	}
}

func TestCoarseCounterAddsNoTokens(t *testing.T) {
	r := newServerRig()
	read := func(task, decoded int64, busy bool, finished int64) monitor.Server {
		shown := &sample.Counter{Value: float64((finished + 50) / 100 * 100), Step: 100}
		return r.read(sample.Activity{Slots: []sample.Slot{{Task: &task, Decoded: decoded, Busy: busy}}, Finished: shown})
	}
	const base, size, requests = 12_345_678, 37, 200
	e := read(0, 1, false, base)
	for i := range int64(requests) {
		read(i+1, 20, true, base+i*size)
		e = read(i+1, size, false, base+(i+1)*size)
	}
	if *e.GeneratedTokens != size*requests {
		t.Errorf("counted %d tokens of %d", *e.GeneratedTokens, size*requests)
	}
}

func TestUnansweredPollIsBusyThenStalled(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Generated: new(0.0)})
	r.read(sample.Activity{Generated: new(30.0)})
	r.send(sample.Sample{Asking: &sample.Asking{}})
	r.tick()
	r.tick()
	if e := r.tick(); e.State != monitor.Busy || e.DecodeTokS != nil {
		t.Errorf("after 2 s it is %s with rate %v, want busy and unknown", e.State, e.DecodeTokS)
	}
	r.now += time.Minute
	if e := r.tick(); e.State != monitor.Stalled {
		t.Errorf("after a minute it is %s", e.State)
	}
}

func TestServerThatWaitsForACoreIsNotStalled(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Generated: new(0.0)})
	r.send(sample.Sample{Asking: &sample.Asking{}})
	for second := range 70 {
		used := time.Duration(second) * time.Second
		r.send(sample.Sample{Usage: &sample.Usage{CPU: used / 50, CPUWait: used - used/50}})
		if e := r.tick(); e.State == monitor.Stalled {
			t.Fatalf("it is stalled after %d s", second)
		}
	}
}

func TestRestartIsOneEventAndKeepsTheTotal(t *testing.T) {
	for name, between := range map[string]func(*serverRig){
		"unseen":       func(*serverRig) {},
		"seen down":    func(r *serverRig) { r.status(sample.Down); r.tick(); r.status(sample.Ready) },
		"seen loading": func(r *serverRig) { r.status(sample.Down); r.status(sample.Loading); r.tick(); r.status(sample.Ready) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newServerRig()
			r.read(sample.Activity{Instance: "a", Generated: new(9000.0)})
			r.read(sample.Activity{Instance: "a", Generated: new(9100.0)})
			between(r)
			r.read(sample.Activity{Instance: "b", Generated: new(20.0)})
			e := r.read(sample.Activity{Instance: "b", Generated: new(50.0)})
			if *e.GeneratedTokens != 150 || *e.DecodeTokS != 30 || r.count(monitor.Restart) != 1 {
				t.Errorf("%d tokens at %v tok/s, events %+v; want 150, 30 and one restart", *e.GeneratedTokens, *e.DecodeTokS, r.events)
			}
		})
	}
}

// A busy daemon tells of a container's start after its server has begun to answer.
func TestRestartThatIsHeardBeforeItIsFoundIsOneEvent(t *testing.T) {
	r := newServerRig()
	found := func(instance string) { r.send(sample.Sample{Found: &sample.Found{Name: "s", Instance: instance}}) }
	found("a")
	for i, instance := range []string{"b", "c"} {
		r.status(sample.Down)
		r.status(sample.Loading)
		r.status(sample.Ready)
		found(instance)
		r.status(sample.Ready)
		r.tick()
		if r.count(monitor.Restart) != i+1 {
			t.Fatalf("%d restarts gave %+v", i+1, r.events)
		}
	}
	found("d")
	r.status(sample.Ready) // only its answer shows that this restart is a repeat
	r.tick()
	if r.count(monitor.Restart) != 3 {
		t.Errorf("one that was never seen down gave %+v", r.events)
	}
}

func TestPromptSpeedIsOverPromptTimeOnly(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Generated: new(0.0), Prompt: new(1000.0), PromptSeconds: new(10.0), PromptCached: new(5.0)})
	after := sample.Activity{Generated: new(0.0), Prompt: new(1300.0), PromptSeconds: new(10.25), PromptCached: new(105.0)}
	if e := r.read(after); *e.PromptTokS != 1200 || *e.CacheShare != 0.25 || *e.PromptTokens != 300 {
		t.Errorf("%v tok/s, cache share %v, %d tokens; want 1200, 0.25, 300", *e.PromptTokS, *e.CacheShare, *e.PromptTokens)
	}
	if e := r.read(after); e.PromptTokS != nil {
		t.Errorf("a round with no prompt has speed %v", *e.PromptTokS)
	}
}

func TestNoOrderOfSamplesGivesABadRateOrAFallingTotal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Ptr(rapid.OneOf(rapid.Float64Range(0, 50), rapid.Float64Range(0, 1e15)), true)
		slot := rapid.Custom(func(t *rapid.T) sample.Slot {
			return sample.Slot{
				ID: rapid.Int64Range(0, 1).Draw(t, "id"), Task: rapid.Ptr(rapid.Int64Range(0, 3), true).Draw(t, "task"),
				Decoded: rapid.Int64Range(0, 99).Draw(t, "decoded"), Busy: rapid.Bool().Draw(t, "busy"),
				Stale: rapid.Bool().Draw(t, "stale"), Cut: rapid.Bool().Draw(t, "cut"),
			}
		})
		r := newServerRig()
		var generated, prompt int64
		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				a := sample.Activity{
					Slots: rapid.SliceOfN(slot, 0, 2).Draw(t, "slots"), Generated: number.Draw(t, "generated"), SlotSteps: number.Draw(t, "steps"),
					Prompt: number.Draw(t, "prompt"), PromptSeconds: number.Draw(t, "seconds"), Quiet: rapid.Bool().Draw(t, "quiet"),
				}
				if v := number.Draw(t, "finished"); v != nil {
					a.Finished = &sample.Counter{Value: *v}
				}
				r.send(sample.Sample{Activity: &a})
			},
			"ask":  func(*rapid.T) { r.send(sample.Sample{Asking: &sample.Asking{}}) },
			"jump": func(t *rapid.T) { r.now += time.Duration(rapid.Int64Range(-1e12, 1e12).Draw(t, "by")) },
			"status": func(t *rapid.T) {
				r.status(rapid.SampledFrom([]sample.Health{sample.Ready, sample.Down, sample.Loading, sample.Sleeping}).Draw(t, "health"))
			},
			"restart": func(t *rapid.T) {
				r.send(sample.Sample{Found: &sample.Found{Instance: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "instance")}})
			},
			"": func(t *rapid.T) {
				e := r.tick()
				if _, err := json.Marshal(e); err != nil { // as on NaN or an infinity
					t.Fatal(err)
				}
				for _, rate := range []*float64{e.DecodeTokS, e.StreamTokS, e.PromptTokS} {
					if rate != nil && *rate < 0 {
						t.Fatalf("rate %v", *rate)
					}
				}
				for last, now := range map[*int64]*int64{&generated: e.GeneratedTokens, &prompt: e.PromptTokens} {
					if now == nil {
						continue
					}
					if *now < *last {
						t.Fatalf("a total fell from %d to %d", *last, *now)
					}
					*last = *now
				}
			},
		})
	})
}
