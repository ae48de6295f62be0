package compare

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

var subject = record.Subject{ServerID: "a/1", Model: "m"}

// step has a request at each speed. One at zero failed.
func step(users int64, speeds ...float64) record.Step {
	s := record.Step{Subject: subject, Concurrency: users, PromptTokens: new(int64(128)), GenTokens: 64}
	for _, speed := range speeds {
		r := record.Request{DecodeTokS: &speed}
		if speed == 0 {
			r = record.Request{Error: new("HTTP 500")}
		}
		s.Requests = append(s.Requests, r)
	}
	s.Summary = summary.Of(s)
	return s
}

func runOf(steps ...record.Step) record.Run {
	return record.Run{ID: "r", Setups: []record.Setup{{Subject: subject}}, Steps: steps}
}

func TestALossPastTheLimitIsARegression(t *testing.T) {
	for after, want := range map[float64]int{200: 0, 100: 0, 95: 0, 94.9: 1, 50: 1, 0: 1} {
		if got := Runs([]record.Run{runOf(step(1, 100)), runOf(step(1, after))}, new(5.0)); got.Regressions != want {
			t.Errorf("100 to %g: %d regressions, want %d", after, got.Regressions, want)
		}
	}
	if got := Runs([]record.Run{runOf(step(1, 100)), runOf(step(1, 1))}, nil); got.Regressions != 0 {
		t.Error("a regression with no limit")
	}
}

// Both samples deviate by 10% and n = 3: t(4) = 2.776, 2.776 × √(0.02/3) = 0.2267, and 1 - e^-0.2267 = 20.28%.
func TestNoiseIsStudentsInterval(t *testing.T) {
	for shift, beyond := range map[float64]bool{-20: false, -21: true} {
		mean := 100 + shift
		c := Runs([]record.Run{runOf(step(1, 90, 100, 110)), runOf(step(1, 0.9*mean, mean, 1.1*mean))}, nil).Runs[0].Steps[0].Changes[0]
		if math.Abs(*c.NoisePercent-20.28) > 0.01 || *c.ExceedsNoise != beyond || c.Percent != shift || !c.Worse {
			t.Errorf("shift %g: noise %g, %+v", shift, *c.NoisePercent, c)
		}
	}
	if c := Runs([]record.Run{runOf(step(1, 100)), runOf(step(1, 50))}, nil).Runs[0].Steps[0].Changes[0]; c.NoisePercent != nil || c.ExceedsNoise != nil {
		t.Errorf("one request has a spread: %+v", c)
	}
}

func TestNoNoiseExcusesACollapse(t *testing.T) {
	c := Runs([]record.Run{runOf(step(1, 60, 100, 140)), runOf(step(1, 3, 5, 7))}, new(5.0))
	if c.Regressions != 1 {
		t.Errorf("100 to 5 tok/s gave %d regressions", c.Regressions)
	}
}

func TestStepsPairByTheirLoadOnAnyServer(t *testing.T) {
	later := runOf(step(8, 1), step(2, 20), step(1, 40))
	later.Setups[0].ServerID = "b/2"
	for i := range later.Steps {
		later.Steps[i].ServerID = "b/2"
	}
	later.Steps[1].GenTokens = 16
	c := Runs([]record.Run{runOf(step(1, 40), step(2, 80), step(4, 9)), later}, new(5.0))
	got := c.Runs[0]
	if len(got.Steps) != 2 || !got.Steps[0].SameSize || got.Steps[1].SameSize || c.Regressions != 0 ||
		len(got.Missing) != 1 || got.Missing[0].Concurrency != 4 || len(got.Added) != 1 || got.Added[0].Concurrency != 8 {
		t.Errorf("%+v", got)
	}
}

func TestAServerThatDiedLosesItsSteps(t *testing.T) {
	died := runOf(step(1, 40))
	died.Setups[0].Error = new("out of memory")
	if c := Runs([]record.Run{runOf(step(1, 40), step(2, 30)), died}, new(5.0)); c.Regressions != 1 {
		t.Errorf("%+v", c)
	}
}

func TestDifferencesNameEachFlagButNotThePort(t *testing.T) {
	a, b := runOf(), runOf()
	a.Setups[0].Flags, b.Setups[0].Flags = []string{"-t", "1", "--port", "1", "-c", "8", "--mlock"}, []string{"-c", "8", "--port", "2", "-t", "2"}
	a.Setups[0].Version, b.Labels = new("b1"), map[string]string{"branch": "x"}
	var got []string
	for _, d := range Runs([]record.Run{a, b}, nil).Runs[0].Differences {
		got = append(got, fmt.Sprintf("%s: %s > %s", d.What, maybe.Value(d.Before), maybe.Value(d.After)))
	}
	if want := []string{"label branch:  > x", "version: b1 > ", "flag -t: 1 > 2", "flag --mlock: set > "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStepThatWasNeverPlannedIsNotLost(t *testing.T) {
	grid, longer := runOf(step(1, 40)), runOf(step(1, 40))
	grid.Preset, longer.Steps[0].GenTokens = "grid", 200
	for _, died := range []record.Run{grid, longer} {
		died.Setups[0].Error = new("the server died")
		if c := Runs([]record.Run{runOf(step(1, 40), step(4, 30)), died}, new(5.0)); c.Regressions != 0 || len(c.Runs[0].Missing) != 1 {
			t.Errorf("%+v", c)
		}
	}
}

func TestALossWithinTheNoiseIsNoRegressionInEitherOrder(t *testing.T) {
	a, b := runOf(step(1, 100, 70, 118), step(2, 50, 51, 70, 71, 40, 41)), runOf(step(1, 80, 95, 66), step(2, 66, 65, 50, 51, 72, 70))
	for _, order := range [][]record.Run{{a, b}, {b, a}} {
		if c := Runs(order, new(5.0)); c.Regressions != 0 {
			t.Errorf("%+v", c)
		}
	}
}

func TestRequestsInFlightTogetherAreOneSample(t *testing.T) {
	// Two waves of four. As eight samples each, the loss of 12% would be past the noise.
	before, after := step(4, 100, 100, 100, 100, 108, 108, 108, 108), step(4, 88, 88, 88, 88, 95, 95, 95, 95)
	if c := Runs([]record.Run{runOf(before), runOf(after)}, new(5.0)); c.Regressions != 0 {
		t.Errorf("%+v", c.Runs[0].Steps[0].Changes)
	}
}

func TestAStepOfOneSampleBorrowsItsRunsNoise(t *testing.T) {
	for speeds, want := range map[[3]float64]bool{{100, 80, 120}: false, {100, 99, 101}: true} {
		before, after := runOf(step(1, speeds[:]...), step(2, 50, 50)), runOf(step(1, speeds[:]...), step(2, 44, 44))
		if got := Runs([]record.Run{before, after}, new(5.0)).Runs[0].Steps[1].Changes[0]; got.Regression != want {
			t.Errorf("beside %v: %+v", speeds, got)
		}
	}
}

func TestALossThatOtherProgramsExplainIsNoise(t *testing.T) {
	at := func(speed, server, others float64, cores int) record.Run {
		run := runOf(step(1, speed, speed+1, speed-1))
		run.Setups[0].Hardware = &record.Hardware{Cores: cores}
		run.Steps[0].Summary.CPUPercent, run.Steps[0].Summary.OtherCPUPercent = &server, &others
		return run
	}
	for name, c := range map[string]struct {
		before, after record.Run
		want          int
	}{
		"others took its CPU":       {at(100, 190, 10, 2), at(70, 135, 65, 2), 0},
		"there were cores to spare": {at(100, 190, 10, 16), at(70, 190, 65, 16), 1},
		"others were as busy":       {at(100, 100, 100, 2), at(70, 100, 98, 2), 1},
		"it got only leftovers":     {at(300, 18, 182, 2), at(35, 2, 198, 2), 0},
		"it hardly uses the CPU":    {at(100, 5, 100, 2), at(70, 5, 190, 2), 1},
	} {
		if got := Runs([]record.Run{c.before, c.after}, new(5.0)).Regressions; got != c.want {
			t.Errorf("%s: %d regressions, want %d", name, got, c.want)
		}
	}
}

func TestShortRunsFarApartAllowForDrift(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(start, each time.Duration, speeds ...float64) record.Run {
		s := step(1, speeds...)
		for i := range s.Requests {
			s.Requests[i].Started = began.Add(start + time.Duration(i)*each)
		}
		return runOf(s)
	}
	for name, c := range map[string]struct {
		before, after record.Run
		want          int
	}{
		"one after the other": {at(0, time.Second, 98, 100, 102), at(3*time.Second, time.Second, 90, 92, 94), 1},
		"a minute apart":      {at(0, time.Second, 98, 100, 102), at(time.Minute, time.Second, 90, 92, 94), 0},
		"in the other order":  {at(time.Minute, time.Second, 98, 100, 102), at(0, time.Second, 90, 92, 94), 0},
		"each a minute long":  {at(0, 30*time.Second, 98, 100, 102), at(time.Hour, 30*time.Second, 90, 92, 94), 1},
		"a steady machine":    {at(0, time.Second, 99.5, 100, 100.5), at(time.Hour, time.Second, 91.5, 92, 92.5), 1},
	} {
		if got := Runs([]record.Run{c.before, c.after}, new(5.0)).Regressions; got != c.want {
			t.Errorf("%s: %d regressions, want %d", name, got, c.want)
		}
	}
}

func TestALossThatNoStepShowsAloneIsFoundOverAll(t *testing.T) {
	at := func(share float64) record.Run {
		var steps []record.Step
		for _, length := range []int64{128, 256, 512, 1024} {
			s := step(1, 95*share, 100*share, 105*share)
			s.PromptTokens = &length
			steps = append(steps, s)
		}
		return runOf(steps...)
	}
	c := Runs([]record.Run{at(1), at(0.88)}, new(5.0))
	overall, first := c.Runs[0].Overall[0].Changes[0], c.Runs[0].Steps[0].Changes[0]
	if c.Regressions != 1 || !overall.Regression || overall.Percent != -12 || !first.Unsettled {
		t.Errorf("%d regressions; overall %+v; first step %+v", c.Regressions, overall, first)
	}
}

func TestAFewBatchesThatAgreeByChanceRaiseNoAlarmOnANoisyMachine(t *testing.T) {
	noisy := step(1, 100, 70, 130, 85, 115, 100)
	before, after := runOf(noisy, step(2, 50, 50, 51, 51, 49, 49)), runOf(noisy, step(2, 40, 40, 41, 41, 39, 39))
	if c := Runs([]record.Run{before, after}, new(5.0)); c.Regressions != 0 {
		t.Errorf("%+v", c.Runs[0].Changes())
	}
}
