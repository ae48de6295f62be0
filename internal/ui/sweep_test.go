package ui

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench"
	"llmtop/internal/bench/dataset"
	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func savedRun() record.Run {
	subject := record.Subject{ServerID: "box/8080", Model: "qwen3-32b"}
	run := record.Run{
		ID: "20260304-120000-7f3a", Status: record.Done, Started: noon, Preset: "quick",
		Limitations: []sample.Note{{Message: "There was no time for 16 users."}},
		Setups: []record.Setup{{
			Subject: subject, Engine: "llama-server", Version: new("b9222"), Flags: []string{"-np", "4"},
			Hardware: &record.Hardware{CPU: new("Ryzen 9"), Cores: 16, GPUs: []string{"RTX 4090"}},
			Verdict:  &sample.Note{Message: "One user gets 37.5 tok/s. Peak throughput is 120 tok/s, with 4 users. Past 4 users, more stop helping."},
		}},
	}
	for i, all := range []float64{37.5, 70, 120, 119} {
		users := int64(1) << i
		run.Steps = append(run.Steps, record.Step{Subject: subject, Concurrency: users, PromptTokens: new(int64(128)), Summary: record.Summary{
			ThroughputTokS: &all, DecodeTokS: record.Stats{Mean: new(all / float64(min(users, 4)))},
			TTFTMs: record.Stats{P50: new(80.0 * float64(users)), P90: new(200.0 * float64(users))}, PromptTokS: record.Stats{Mean: new(2140.0)},
		}})
	}
	return run
}

func openSaved(id string) (record.Run, error) {
	if run := savedRun(); id == run.ID {
		return run, nil
	}
	return record.Run{}, errors.New("no such run")
}

// sweeper reports two steps, and then ends, or waits to be cancelled.
type sweeper struct {
	questions []sample.Note
	wait      bool
	plans     []bench.Plan
}

func (s *sweeper) CheckSweep(context.Context, bench.Plan) ([]sample.Note, error) {
	return s.questions, nil
}

func (s *sweeper) Sweep(ctx context.Context, plan bench.Plan, progress func(bench.Progress)) (record.Run, error) {
	s.plans = append(s.plans, plan)
	run := savedRun()
	if !s.wait {
		return run, nil
	}
	run.Steps, run.Setups[0].Verdict = run.Steps[:2], nil
	progress(bench.Progress{Run: run, Doing: "4 users", Fraction: 0.4})
	<-ctx.Done()
	run.Status = record.Cancelled
	return run, ctx.Err()
}

func TestSweepAsksFirstAndEndsWithItsVerdict(t *testing.T) {
	for _, size := range sizes {
		sweeper := &sweeper{questions: []sample.Note{{Message: "Others are using it."}}}
		s := newScreen(size[0], size[1], Options{Sweeper: sweeper, OpenRun: openSaved}).play(bare, 0, 10)
		s.keys("b").shows(t, `Others are using it`).keys("esc b y").shows(t, `4 +128 +30.0 +120 +320 ms`, `One user gets 37.5`, `decode`)
		if want := []bench.Plan{{Servers: []string{"box/8080"}, Models: []string{"qwen3-32b"}}}; !reflect.DeepEqual(sweeper.plans, want) {
			t.Errorf("ran %+v, want %+v", sweeper.plans, want)
		}
		s.keys("enter").shows(t, `20260304-120000-7f3a`).keys("end").shows(t, `no time for 16 users`).keys("esc esc").hides(t, `One user`)
	}
}

func TestEscCancelsASweepAndKeepsItsSteps(t *testing.T) {
	s := newScreen(80, 24, Options{Sweeper: &sweeper{wait: true}}).play(bare, 0, 10)
	progress := make(chan tea.Msg)
	s.send = func(msg tea.Msg) { progress <- msg }
	running := s.startSweep(bench.Plan{})
	s.give(<-progress)
	s.shows(t, `40%  4 users`, `2 +128 +35.0 +70.0`, `esc cancel`).hides(t, `b sweep`)
	s.keys("esc").run(running)
	s.shows(t, `cancelled`, `35.0 +70.0`, `b sweep`).hides(t, `context canceled`)
}

func TestFormRefusesBadTextAndKeepsIt(t *testing.T) {
	sweeper := new(sweeper)
	s := newScreen(80, 24, Options{Sweeper: sweeper}).play(bare, 0, 10)
	s.keys("B down down 1 , q tab 2 k enter").shows(t, `"q" is not a count`, `▸ concurrency +1,q`)
	s.keys("backspace 4 enter").shows(t, `One user gets`)
	want := []bench.Plan{{
		Preset: "grid", Servers: []string{"box/8080"}, Models: []string{"qwen3-32b"}, Concurrency: []int64{1, 4}, PromptTokens: []int64{2048},
	}}
	if !reflect.DeepEqual(sweeper.plans, want) {
		t.Errorf("ran %+v, want %+v", sweeper.plans, want)
	}
	s.keys("B").shows(t, `1,4`).keys("left").shows(t, `\[models\]`).hides(t, `concurrency`).keys("enter")
	if got, want := sweeper.plans[1], (bench.Plan{Preset: "models", Servers: []string{"box/8080"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("ran %+v, want %+v", got, want)
	}
}

func TestFormHasAFieldForEachFlagOfEachPreset(t *testing.T) {
	s := newScreen(80, 24, Options{Sweeper: new(sweeper)}).play(bare, 0, 2).keys("B")
	for _, preset := range bench.PresetNames() {
		for !strings.Contains(s.text(), "["+preset+"]") {
			s.keys("right")
		}
		for _, flag := range bench.PresetFlags(preset) {
			s.shows(t, `│ +`+strings.ReplaceAll(strings.TrimPrefix(flag, "--"), "-", " ")+`  `)
		}
	}
}

func TestTwoRunsAreComparedAndTheReportIsSaved(t *testing.T) {
	before, after := savedRun(), savedRun()
	after.ID, after.Setups[0].Version = "20260305-120000-0b0b", new("b11669")
	saved := map[string]string{}
	s := newScreen(120, 40, Options{
		Runs: func() ([]record.Run, []error) { return []record.Run{after, before}, nil },
		OpenRun: func(id string) (record.Run, error) {
			return map[string]record.Run{before.ID: before, after.ID: after}[id], nil
		},
		SaveReport: func(name string, report []byte) (string, error) {
			saved[name] = string(report)
			return "/reports/" + name, nil
		},
	}).play(bare, 0, 2)
	s.keys("6 down c up").shows(t, `● +Mar  4`).keys("c").shows(t, `╭ comparison`, `b9222`, `b11669`)
	name := "llmtop-" + before.ID + "-vs-" + after.ID + ".html"
	s.keys("S").shows(t, `Saved as /reports/`+name)
	s.keys("esc S")
	if one := saved["llmtop-"+after.ID+".html"]; !strings.Contains(saved[name], "b11669") || !strings.Contains(one, "<html") {
		t.Errorf("saved %q", saved)
	}
}

func TestRunsAreListedBesideADamagedOne(t *testing.T) {
	s := newScreen(80, 24, Options{OpenRun: openSaved, Runs: func() ([]record.Run, []error) {
		return []record.Run{savedRun()}, []error{errors.New("cut.json ends early")}
	}}).play(bare, 0, 2)
	s.keys("r").shows(t, `▸ +Mar  4 12:00 +quick +done +qwen3-32b +37.5 +120`, `▸ One user gets 37.5`, `cut.json ends early`)
	s.keys("enter").shows(t, `╭ run `, `4 users.* 30.0 +120`).keys("esc").shows(t, `cut.json`)
}

func TestRunsRowIsOfOneSubjectAndOfWarmSteps(t *testing.T) {
	slow, fast := record.Subject{ServerID: "box/1", Model: "slow"}, record.Subject{ServerID: "box/2", Model: "fast"}
	step := func(of record.Subject, name string, users int64, each, all float64) record.Step {
		return record.Step{Subject: of, Name: name, Concurrency: users, Summary: record.Summary{DecodeTokS: record.Stats{Mean: &each}, ThroughputTokS: &all}}
	}
	both := record.Run{Setups: []record.Setup{{Subject: slow}, {Subject: fast}}, Steps: []record.Step{
		step(slow, "", 1, 164, 150), step(slow, "", 2, 90, 170), step(fast, "cold", 1, 294, 100), step(fast, "", 1, 460, 211),
	}}
	ranked := both
	ranked.Ranking = []record.Rank{{Subject: fast}, {Subject: slow}}
	newScreen(80, 24, Options{Runs: func() ([]record.Run, []error) { return []record.Run{both, ranked}, nil }}).
		play(bare, 0, 2).keys("r").shows(t, `slow \+1 +164 +170`, `fast \+1 +460 +–`)
}

// cutOff loses its link after the sweep has begun.
type cutOff struct{ sweeper }

func (*cutOff) Sweep(ctx context.Context, _ bench.Plan, progress func(bench.Progress)) (record.Run, error) {
	progress(bench.Progress{Run: record.Run{ID: "a", Preset: "load"}, Doing: "load", Fraction: 0.1, Done: 39, Failed: 2})
	<-ctx.Done()
	return record.Run{}, errors.New("the link dropped")
}

func TestLoadTestHasNoEmptyRowsAndSaysWhenItIsCutOff(t *testing.T) {
	s, progress := newScreen(100, 30, Options{Sweeper: new(cutOff)}).play(bare, 0, 2), make(chan tea.Msg)
	s.send = func(msg tea.Msg) { progress <- msg }
	running := s.startSweep(bench.Plan{Preset: "load"})
	s.give(<-progress)
	s.shows(t, `╭ sweep .*\n.* 10%  load · 37 done · 2 failed`).sweep.cancel()
	s.run(running)
	s.shows(t, `sweep interrupted`, `the link dropped`)
}

func TestNothingIsOfferedOnAHostThatIsDown(t *testing.T) {
	s := newScreen(120, 40, Options{Sweeper: new(sweeper), Measure: func(context.Context, string, []int) (string, error) { return "", nil }})
	s.play(bare, 0, 2).shows(t, `b sweep  m measure`)
	down := bare(2)
	down.Hosts[0].Problem = new("ssh: connection closed")
	s.give(down)
	s.hides(t, `b sweep|B custom|m measure`)
}

func TestOpenReportIsWrappedAgainOnResize(t *testing.T) {
	s := newScreen(160, 70, Options{Sweeper: new(sweeper), OpenRun: openSaved}).play(bare, 0, 2)
	s.keys("b enter").shows(t, `One user gets.*more stop helping`)
	s.give(tea.WindowSizeMsg{Width: 60, Height: 70})
	s.shows(t, `(?s)One user gets[^\n]*\n.*helping\.`).hides(t, `…│|… │`)
}

func TestFormReadsADatasetAndKeepsOneThatFails(t *testing.T) {
	sweeper := new(sweeper)
	s := newScreen(80, 24, Options{Sweeper: sweeper, ReadDataset: func(_ context.Context, plan *bench.Plan, path string) error {
		if path != "ab" {
			return errors.New("there is no " + path)
		}
		plan.Load.Dataset = &dataset.Sample{File: path}
		return nil
	}}).play(bare, 0, 2)
	s.keys("B").hides(t, `dataset`).keys("right up a up enter").shows(t, `▸ dataset +a`, `× there is no a`)
	s.keys("b").hides(t, `there is no`).keys("enter").shows(t, `One user gets`)
	if len(sweeper.plans) != 1 || sweeper.plans[0].Preset != "load" || sweeper.plans[0].Load.Dataset.File != "ab" {
		t.Errorf("ran %+v, want one load test of ab", sweeper.plans)
	}
}

func TestSweepAsksWhileACallerIsBetweenTwoRequests(t *testing.T) {
	called := bare(56)
	called.Requests = []monitor.Request{request(1, "aider", at(50))}
	s := newScreen(120, 40, Options{Sweeper: new(sweeper)}).give(called)
	s.keys("b").shows(t, `a request in the last minute`).keys("esc")
	s.give(bare(170)).keys("b").shows(t, `One user gets`)
	s.keys("left").shows(t, `esc back to now`).keys("esc").shows(t, `One user gets`)
}

func TestOlderRunIsTheBaselineWhicheverIsMarked(t *testing.T) {
	for _, keys := range []string{"6 c down c", "6 down c up c"} {
		var opened []string
		list := func() ([]record.Run, []error) { return []record.Run{{ID: "newer"}, {ID: "older"}}, nil }
		open := func(id string) (record.Run, error) {
			opened = append(opened, id)
			return recordedRuns(t)[0], nil
		}
		newScreen(120, 40, Options{Runs: list, OpenRun: open}).keys(keys)
		if !reflect.DeepEqual(opened, []string{"older", "newer"}) {
			t.Errorf("%s compares %v", keys, opened)
		}
	}
}
