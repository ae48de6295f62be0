package sweeps

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestLlamaFiguresAreTheServersOwn(t *testing.T) {
	t.Parallel()
	lab.EachLlama(t, func(t *testing.T, release lab.Release) {
		s := lab.StartLlama(t, lab.Options{Release: release, Model: medium, Args: []string{"-c", "2048", "--metrics", "--api-key", "hunter2"}})
		u := lab.NewUser(t)
		run := bench(t, u, s.URL, trustFlags+" --api-key hunter2")
		checkTrust(t, run.Steps[0])
		setup := run.Setups[0]
		if *run.Steps[0].Summary.GenTokens != 3*64 || setup.Model != medium.Name() || *setup.ContextTokens != 2048 ||
			!slices.Contains(setup.Flags, "--metrics") || setup.Hardware.MemoryBytes == nil || strings.Contains(lab.JSON(run), "hunter2") {
			t.Errorf("got %s", lab.JSON(run.Outline()))
		}
		if runs := saved(t, u); len(runs) != 1 || runs[0].ID != run.ID || runs[0].Status != record.Done {
			t.Errorf("saved %s", lab.JSON(runs))
		}
	})
}

func TestQuickGoesOneStepPastTheSlots(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Args: []string{"-np", "2", "-c", "2048"}})
	run := bench(t, lab.NewUser(t), s.URL, "")
	var levels []int64
	for _, step := range run.Steps {
		levels = append(levels, step.Concurrency)
	}
	if lab.JSON(levels) != "[1,2,4]" || !strings.Contains(run.Setups[0].Verdict.Message, "Peak throughput") || noted(run.Limitations, "skipped") {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}

// With no -np, four slots each report the whole context and share it.
func TestSharedPoolIsNotOverfilled(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Model: medium, Args: []string{"-c", "2048"}})
	other := s.Generate(t, lab.Request{Tokens: 400})
	other.WaitFor(t, 1)
	run := bench(t, lab.NewUser(t), s.URL, "--concurrency 4 --prompt-tokens 32,600,4000 --gen-tokens 16 --repeat 1")
	if other.Wait(t); other.Count() != 400 {
		t.Errorf("the other user got %d tokens", other.Count())
	}
	if steps := run.Steps; steps[0].Summary.Requests != 4 || !strings.Contains(*steps[1].Skipped, "share") || !strings.Contains(*steps[2].Skipped, "do not fit") {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}

func TestOtherTrafficIsNoted(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Args: []string{"-np", "2", "-c", "65536"}})
	s.Generate(t, lab.Request{Tokens: 30000}).WaitFor(t, 1)
	run := bench(t, lab.NewUser(t), s.URL, "--gen-tokens 16 --repeat 1")
	if !noted(run.Steps[0].Notes, "other_traffic") || !noted(run.Limitations, "other_traffic") {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}

func busy(t *testing.T, s *lab.Server) bool {
	_, slots := s.Get(t, "/slots")
	return strings.Contains(slots, `"is_processing":true`)
}

func TestInterruptKeepsFinishedStepsAndFreesTheSlots(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Args: []string{"-np", "2", "-c", "4096"}})
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		u := lab.NewUser(t)
		running := u.Start(t, arguments(s.URL, "--concurrency 1,6 --prompt-tokens 16 --gen-tokens 500 --repeat 1")...)
		lab.Until(t, "the second step", func() bool { return strings.Contains(running.Stderr(), "6 users") && busy(t, s) })
		result := running.Stop(t, signal)
		if signal == syscall.SIGINT {
			if run := lab.Decode[record.Run](t, result, 130); run.Status != record.Cancelled || len(run.Steps) != 1 {
				t.Errorf("printed %s", lab.JSON(run.Outline()))
			}
		}
		if runs := saved(t, u); len(runs) != 1 || runs[0].Status != record.Cancelled || runs[0].Steps[0].Summary.Requests != 1 {
			t.Errorf("after %v: saved %s", signal, lab.JSON(runs))
		}
		lab.Until(t, "free slots", func() bool { return !busy(t, s) })
	}
}

func TestServerThatDiesIsAResult(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Args: []string{"-c", "32768"}})
	running := lab.NewUser(t).Start(t, arguments(s.URL, "--concurrency 1,2 --gen-tokens 12000 --repeat 1")...)
	lab.Until(t, "the first step", func() bool { return strings.Contains(running.Stderr(), "1 user") && busy(t, s) })
	s.Kill()
	if run := lab.Decode[record.Run](t, running.Wait(t), 1); run.Status != record.Failed || len(run.Steps) != 1 || run.Steps[0].Summary.Failed != 1 || len(run.Events) == 0 {
		t.Errorf("got %s", lab.JSON(run))
	}
}

func TestRouterModelsAreComparedAndPutBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"a.gguf", "b.gguf"} {
		lab.Check(t, os.Symlink(lab.Tiny.Path(t), filepath.Join(dir, name)))
	}
	s := lab.StartLlama(t, lab.Options{NoModel: true, Args: []string{"--models-dir", dir, "-c", "2048"}})
	s.Generate(t, lab.Request{Model: "a", Tokens: 2}).Wait(t)
	run := bench(t, lab.NewUser(t), s.URL, "--preset models --gen-tokens 16 --repeat 1")
	if len(run.Ranking) != 2 || run.Ranking[1].Score == nil || len(run.Steps) != 8 {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
	_, list := s.Get(t, "/models")
	if loaded, unloaded := strings.Index(list, `"value":"loaded"`), strings.Index(list, `"value":"unloaded"`); loaded < 0 || unloaded < loaded {
		t.Errorf("a alone should be loaded: %s", list)
	}
}

func TestSlowerServerRaisesSlow(t *testing.T) {
	t.Parallel()
	// One name for two models, the second some ten times the work.
	fast := lab.StartLlama(t, lab.Options{Args: []string{"-a", "m", "-c", "2048"}})
	u := lab.NewUser(t)
	best := bench(t, u, fast.URL, "--repeat 1")
	fast.Stop(t)
	slow := lab.StartLlama(t, lab.Options{Model: medium, Port: fast.Port, Args: []string{"-a", "m", "-c", "4096"}})
	w := u.Watch(t, slow.URL)
	var event monitor.Event
	load := slow.Generate(t, lab.Request{Tokens: 1000})
	w.Until(t, "a slow event", func(s monitor.Snapshot) bool {
		if load.Count() == 1000 {
			load = slow.Generate(t, lab.Request{Tokens: 1000})
		}
		i := slices.IndexFunc(s.Events, func(e monitor.Event) bool { return e.Kind == monitor.Slow })
		if i >= 0 {
			event = s.Events[i]
		}
		return i >= 0
	})
	if !strings.Contains(event.Message, "context 2048 → 4096") || !strings.Contains(event.Message, "-c 4096") || !strings.Contains(event.Evidence[0], best.ID) {
		t.Errorf("got %s", lab.JSON(event))
	}
}

func TestSlotsWithALimitShareTheWholePool(t *testing.T) {
	t.Parallel()
	s := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"-np", "4", "-kvu", "--kv-unified-per-slot", "512"}})
	run := bench(t, lab.NewUser(t), s.URL, "--concurrency 4 --prompt-tokens 300,450 --gen-tokens 8 --repeat 1")
	if run.Steps[0].Summary.Requests != 4 || !strings.Contains(*run.Steps[1].Skipped, "context of 2048") {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}
