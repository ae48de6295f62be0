package bench

import (
	"cmp"
	"context"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/test/lab"
)

// noisyMachine runs on synctest's clock. Each request is off by 5%, and the machine's
// speed goes up by 10% in a minute and down again in the next, from a random start.
type noisyMachine struct {
	random *rand.Rand
	start  time.Time
}

func newNoisyMachine(seed uint64) noisyMachine {
	random := rand.New(rand.NewPCG(seed, 17))
	return noisyMachine{random, time.Now().Add(-time.Duration(random.Int64N(int64(2 * time.Minute))))}
}

func (m noisyMachine) speed() float64 {
	minutes := math.Mod(time.Since(m.start).Minutes(), 2)
	drift := 0.95 + 0.1*min(minutes, 2-minutes)
	return drift * (1 + 0.05*m.random.NormFloat64())
}

// step is one user's requests of 128 + 128 tokens, on a setting that runs at a share of 50 and 1000 tok/s.
func (m noisyMachine) step(who record.Subject, share float64, requests int) record.Step {
	const tokens = int64(128)
	step, began := record.Step{Subject: who, Concurrency: 1, PromptTokens: new(tokens), GenTokens: tokens}, time.Now()
	for range requests {
		decode, prompt := 50*share*m.speed(), 1000*share*m.speed()
		ms := 1000 * (128/prompt + 128/decode)
		started := time.Now()
		time.Sleep(time.Duration(ms * float64(time.Millisecond)))
		step.Requests = append(step.Requests, record.Request{Started: started, DecodeTokS: &decode, PromptTokS: &prompt, TotalMs: &ms, GenTokens: new(tokens)})
	}
	step.WallMs = milliseconds(time.Since(began))
	step.Summary = summary.Of(step)
	return step
}

// flagSweep runs the real rounds, with the default flags, on settings of these true speeds.
func (m noisyMachine) flagSweep(t *testing.T, shares ...float64) *Recorder {
	out := &Recorder{Progress: &Tracker{}}
	names := []string{"a", "b", "c", "d", "e", "f"}[:len(shares)]
	out.InTurns(t.Context(), names, 1, 1, func(i int) {
		who := record.Subject{Model: "m", Variant: names[i]}
		out.Setup(record.Setup{Subject: who})
		time.Sleep(2 * time.Second) // the launch
		out.run.Steps = out.with(m.step(who, shares[i], 3))
	})
	return out
}

var moreTrials = flag.Int("trials", 0, "how many trials each simulation runs, in place of its own few")

var otherPause = flag.Duration("pause", 0, "the time between two runs that are compared, in place of each case's own")

// shareOfTrials is how often a seeded trial comes out true.
func shareOfTrials(t *testing.T, usual int, trial func(*testing.T, noisyMachine) bool) float64 {
	trials := cmp.Or(*moreTrials, usual)
	count := 0
	synctest.Test(t, func(t *testing.T) {
		for seed := range trials {
			if trial(t, newNoisyMachine(uint64(seed))) {
				count++
			}
		}
	})
	return float64(count) / float64(trials)
}

// withinTarget wants a true difference found in over 90% of trials, and a false one in under 5%.
func withinTarget(found float64, differs bool) bool {
	if differs {
		return found > 0.9
	}
	return found < 0.05
}

func TestSimulatedFlagSweepsNameTrueWinnersOnly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		shares []float64
		// want is the winner; empty for none.
		want string
	}{
		"two the same":        {[]float64{1, 1}, ""},
		"three the same":      {[]float64{1, 1, 1}, ""},
		"the best two alike":  {[]float64{0.7, 1, 1}, ""},
		"one 15% faster":      {[]float64{1, 1.15}, "b"},
		"one of three faster": {[]float64{1.15, 1, 1}, "a"},
	} {
		found := shareOfTrials(t, 60, func(t *testing.T, m noisyMachine) bool {
			winner := m.flagSweep(t, c.shares...).run.Winner
			return winner != nil && (c.want == "" || *winner == c.want)
		})
		t.Logf("%s: a winner in %.1f%% of trials", name, 100*found)
		if !withinTarget(found, c.want != "") {
			t.Errorf("%s: a winner in %.1f%% of trials", name, 100*found)
		}
	}
}

// oneStepRuns compares two runs of so many requests, the second at a share of the speed.
func (m noisyMachine) oneStepRuns(requests int, pause time.Duration, share float64) compare.Comparison {
	base := record.Run{Steps: []record.Step{m.step(record.Subject{}, 1, requests)}}
	time.Sleep(cmp.Or(*otherPause, pause))
	later := record.Run{Steps: []record.Step{m.step(record.Subject{}, share, requests)}}
	return compare.Runs([]record.Run{base, later}, new(5.0))
}

func TestSimulatedComparisonsFailOnTrueLossesOnly(t *testing.T) {
	t.Parallel()
	const launch, build = 5 * time.Second, time.Minute
	for _, c := range []struct {
		requests int
		pause    time.Duration
	}{{3, launch}, {5, launch}, {10, launch}, {10, build}, {30, build}} {
		for share, lost := range map[float64]bool{1: false, 0.85: true} {
			found := shareOfTrials(t, 150, func(_ *testing.T, m noisyMachine) bool {
				return m.oneStepRuns(c.requests, c.pause, share).Regressions > 0
			})
			t.Logf("%d requests a side, %s apart, at %.0f%% of the speed: a regression in %.1f%% of trials", c.requests, c.pause, 100*share, 100*found)
			if !withinTarget(found, lost) {
				t.Errorf("%d requests a side, %s apart, at %.0f%% of the speed: a regression in %.1f%% of trials", c.requests, c.pause, 100*share, 100*found)
			}
		}
	}
}

// Three requests a side cannot tell every loss from a minute's drift. What they miss must not pass in silence.
func TestSimulatedRunsTooShortToShowALossCallItUnsettled(t *testing.T) {
	t.Parallel()
	how := func(share float64, holds func(compare.Change) bool) float64 {
		return shareOfTrials(t, 150, func(_ *testing.T, m noisyMachine) bool {
			return slices.ContainsFunc(m.oneStepRuns(3, time.Minute, share).Runs[0].Changes(), holds)
		})
	}
	regression := func(c compare.Change) bool { return c.Regression }
	falseAlarms, found := how(1, regression), how(0.85, regression)
	named := how(0.85, func(c compare.Change) bool { return c.Regression || c.Unsettled })
	t.Logf("false alarms in %.1f%% of trials; a loss is a regression in %.1f%%, and that or unsettled in %.1f%%", 100*falseAlarms, 100*found, 100*named)
	if !withinTarget(falseAlarms, false) || !withinTarget(named, true) {
		t.Errorf("false alarms in %.1f%% of trials, and a loss named in %.1f%%", 100*falseAlarms, 100*named)
	}
}

// noisyServer is a server of two slots on a noisy machine, at a share of 50 and 1000 tok/s.
type noisyServer struct {
	*simulated
	machine noisyMachine
	share   float64
	mu      sync.Mutex
}

func (s *noisyServer) Drive(*engines.Client) engines.Driver { return s }

func (s *noisyServer) Describe(context.Context, string) (engines.Facts, error) {
	return engines.Facts{Slots: new(int64(cap(s.slots)))}, nil
}

func (s *noisyServer) Stream(_ context.Context, r engines.Request, token func()) (engines.Reply, error) {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	s.mu.Lock()
	decode, prompt := 50*s.share*s.machine.speed(), 1000*s.share*s.machine.speed()
	s.mu.Unlock()
	promptTokens := int64(len(r.Prompt)/6 + 1)
	promptMs := 1000 * float64(promptTokens) / prompt
	time.Sleep(time.Duration(promptMs * float64(time.Millisecond)))
	token()
	// A few pieces time a reply as well as a piece for each token.
	const pieces = 4
	for range pieces {
		time.Sleep(time.Duration(float64(r.MaxTokens-1) / pieces / decode * float64(time.Second)))
		token()
	}
	return engines.Reply{PromptTokens: &promptTokens, PromptMs: &promptMs, GenTokens: &r.MaxTokens, Finish: "length"}, nil
}

// sweep is a whole run, which is not saved.
func (m noisyMachine) sweep(t *testing.T, plan Plan, share float64) record.Run {
	server := &noisyServer{simulated: simulate(2, 0), machine: m, share: share}
	plan.Models = []string{"slow"}
	target := NewTarget("here/1", server, engines.Endpoint{URL: "http://127.0.0.1:1"})
	run, _ := Run(t.Context(), plan, []Target{target}, store.At(os.DevNull), nil)
	return run
}

func TestSimulatedDefaultRunsFailOnTrueLossesOnly(t *testing.T) {
	t.Parallel()
	// At 50 tok/s the quick preset is between two of its sizes, and steps of different sizes are not judged.
	for preset, speed := range map[string]float64{"grid": 1, "quick": 2} {
		for share, lost := range map[float64]bool{1: false, 0.85: true} {
			found := shareOfTrials(t, 25, func(t *testing.T, m noisyMachine) bool {
				base := m.sweep(t, Plan{Preset: preset}, speed)
				time.Sleep(cmp.Or(*otherPause, time.Minute))
				later := m.sweep(t, Plan{Preset: preset}, speed*share)
				return compare.Runs([]record.Run{base, later}, new(5.0)).Regressions > 0
			})
			t.Logf("%s, at %.0f%% of the speed: a regression in %.1f%% of trials", preset, 100*share, 100*found)
			if !withinTarget(found, lost) {
				t.Errorf("%s, at %.0f%% of the speed: a regression in %.1f%% of trials", preset, 100*share, 100*found)
			}
		}
	}
}

func TestAQuickSweepOnANoisyMachineUsesItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := newNoisyMachine(1).sweep(t, Plan{}, 2)
		took := run.Ended.Sub(run.Steps[0].Requests[0].Started)
		if took < 25*time.Second || took > quickTime {
			t.Errorf("it took %s", took)
		}
	})
}

func TestAGridRepeatsOnlyWhileItScattersAndNoRepeatIsGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steady := sweep(t, Plan{Preset: "grid"}, simulate(1, 20*time.Millisecond).target()).Steps
		told := newNoisyMachine(1).sweep(t, Plan{Repeat: 3}, 1).Steps
		if steady[0].Summary.Requests != 3 || told[0].Summary.Requests != 3 {
			t.Errorf("%d requests on a steady machine, and %d with --repeat 3", steady[0].Summary.Requests, told[0].Summary.Requests)
		}
		// A pass is six requests in a row, of about 2.7 s each, so the fourth ends past the minute.
		noisy := newNoisyMachine(1).sweep(t, Plan{Concurrency: []int64{1, 2}}, 1).Steps
		if len(noisy) != 2 || noisy[0].Summary.Requests != 12 || noisy[1].Summary.Requests != 24 || !lab.Within(*noisy[0].Summary.ThroughputTokS, 128/2.67, 0.1) {
			t.Errorf("got %s", lab.JSON(record.Run{Steps: noisy}.Outline()))
		}
	})
}

// roundsRun sweeps settings of exact speeds, each of whose launches takes a minute, and lists the launches.
func roundsRun(t *testing.T, plan Plan, speeds map[string][]float64, names ...string) (order string, run record.Run) {
	synctest.Test(t, func(t *testing.T) {
		out := Begin(plan, "grid", store.At(t.TempDir()), nil)
		out.InTurns(t.Context(), names, 1, 1, func(i int) {
			order += names[i]
			time.Sleep(time.Minute)
			who, own := record.Subject{Model: "m", Variant: names[i]}, speeds[names[i]]
			out.Setup(record.Setup{Subject: who})
			step := record.Step{Subject: who, Concurrency: 1, Requests: []record.Request{{DecodeTokS: &own[max(0, out.round-1)%len(own)]}}}
			step.Summary = summary.Of(step)
			out.Keep(step)
		})
		run, _ = out.Finish(t.Context())
	})
	return order, run
}

func TestRoundsEndWithTheEvidenceOrTheBudget(t *testing.T) {
	speeds := map[string][]float64{"a": {100}, "b": {50}, "c": {100.1}, "x": {100, 80}, "y": {80, 100}, "z": {1}}
	for name, c := range map[string]struct {
		plan           Plan
		names          []string
		order, verdict string
	}{
		"a clear lead":    {Plan{}, []string{"a", "b"}, "abba", "a wins: it is 100% faster than b (between 98% and 102%, in 2 rounds)."},
		"as good as same": {Plan{}, []string{"a", "c"}, "acca", "Between c and a: no difference shown in 2 rounds. Any difference is under 3%."},
		"out of time":     {Plan{Budget: 7 * time.Minute}, []string{"x", "y"}, "xyyxyx", ""},
		"as many as told": {Plan{Rounds: 3}, []string{"a", "b"}, "abbaba", ""},
		"one round": {Plan{Rounds: 1}, []string{"a", "b"}, "ab",
			"Between a and b: no difference shown. One launch of a setting cannot show how much launches differ: --rounds 5 would begin to settle it."},
		"a beaten one sits out": {Plan{Budget: 13 * time.Minute}, []string{"x", "y", "z"}, "xyzzyxyxxyxy", ""},
		"one setting":           {Plan{}, []string{"a"}, "a", "a is the only setting that was measured."},
	} {
		order, run := roundsRun(t, c.plan, speeds, c.names...)
		if order != c.order || len(run.Steps) != len(c.names) || c.verdict != "" && run.Verdict.Message != c.verdict {
			t.Errorf("%s: launched %s, with %d steps: %s", name, order, len(run.Steps), run.Verdict.Message)
		}
	}
}
