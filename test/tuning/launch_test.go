package tuning

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/test/lab"
)

// pids reads the ids that a script has noted so far.
func pids(path string) (all []int) {
	data, _ := os.ReadFile(path)
	for field := range strings.FieldsSeq(string(data)) {
		pid, _ := strconv.Atoi(field)
		all = append(all, pid)
	}
	return all
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// server is a script that notes its id and becomes llama-server.
func server(t *testing.T) (script, noted string) {
	noted = write(t, "pids", "")
	return write(t, "serve", fmt.Sprintf("#!/bin/sh\necho $$ >> %s\nexec %s -m %s -c 2048 \"$@\"\n", noted, lab.Llama9222.Path(t), lab.Tiny.Path(t))), noted
}

func TestAFlagSweepRanksItsSettingsAndLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	script, noted := server(t)
	run := bench(t, lab.NewUser(t), 1, "--vary b=64,many,128 --rounds 2 --gen-tokens 8 --prompt-tokens 16 --repeat 2 --launch", script+" --port {port} -t 1 -b {b} --api-key sesame")
	if started := pids(noted); len(started) != 5 || slices.ContainsFunc(started, alive) {
		t.Errorf("of %v, some are left", started)
	}
	if len(run.Steps) != 2 || len(run.Ranking) != 3 || len(run.Steps[0].Rounds) != 2 || run.Steps[0].Summary.Requests != 4 {
		t.Fatal(lab.JSON(run))
	}
	// The product of the rounds' times ranks as their geometric mean does.
	took := func(step record.Step) float64 { return *step.Rounds[0].WallMs * *step.Rounds[1].WallMs }
	fastest := run.Steps[0]
	if took(run.Steps[1]) < took(fastest) {
		fastest = run.Steps[1]
	}
	if best := run.Best(); best.Subject != fastest.Subject || !strings.HasSuffix(best.Command, "--port 8080 -t 1 -b "+fastest.Variant[2:]+" --api-key '***'") {
		t.Errorf("%s is ranked first, and %s was fastest", lab.JSON(best), fastest.Variant)
	}
	if bad := run.Setups[1]; run.Ranking[2].Subject != bad.Subject || run.Ranking[2].Rank != nil || !strings.Contains(lab.JSON(bad.LogTail), `argument \"-b\"`) {
		t.Errorf("%s", lab.JSON(bad))
	}
	if strings.Contains(lab.JSON(run), "sesame") {
		t.Error("the key is in the run")
	}
}

func TestALaunchedServerIsNotFoundByAnotherLlmtop(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	script, _ := server(t)
	u, standing := lab.NewUser(t), lab.StartLlama(t, lab.Options{})
	running := u.Start(t, "bench", "--launch", script+" --port {port} -t 1", "--users", "1", "--duration", "5m", "--gen-tokens", "8")
	lab.Until(t, "the load", func() bool { return strings.Contains(running.Stderr(), ": load") })
	if found := u.Watch(t).Next(t).Servers; len(found) != 1 || !strings.HasSuffix(found[0].ID, fmt.Sprint("/", standing.Port)) {
		t.Errorf("found %s", lab.JSON(found))
	}
	running.Stop(t, syscall.SIGINT)
}

func TestAKilledServerIsAResultAndTheSweepGoesOn(t *testing.T) {
	t.Parallel()
	script, noted := server(t)
	u := lab.NewUser(t)
	running := u.Start(t, "bench", "--launch", script+" --port {port} -t 1 -b {b}", "--vary", "b=64,128", "--users", "1", "--duration", "3s", "--gen-tokens", "8")
	lab.Until(t, "the first load", func() bool { return strings.Contains(running.Stderr(), ": load") })
	lab.Check(t, syscall.Kill(pids(noted)[0], syscall.SIGKILL))
	result := running.Wait(t)
	for _, want := range []string{"Failed: b=64\n  the server was ended by signal 9", "Verdict\n  b=128 is the only setting"} {
		if result.Code != 1 || !strings.Contains(result.Stdout, want) {
			t.Fatalf("no %q in %+v", want, result)
		}
	}
}

func TestNoDescendantOutlivesLlmtop(t *testing.T) {
	t.Parallel()
	setsid := lab.Program(t, "setsid")
	for name, c := range map[string]struct {
		flags  []string
		signal os.Signal
		code   int
	}{
		"a launch, killed":       {[]string{"--launch"}, syscall.SIGKILL, 0},
		"a command, killed":      {[]string{"--command"}, syscall.SIGKILL, 0},
		"a launch, interrupted":  {[]string{"--launch"}, syscall.SIGINT, 130},
		"a launch never ready":   {[]string{"--timeout", "3s", "--launch"}, nil, 1},
		"a command that hangs":   {[]string{"--timeout", "3s", "--command"}, nil, 1},
		"a command, interrupted": {[]string{"--command"}, syscall.SIGINT, 130},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			noted := write(t, "pids", "")
			// A child, a daemon in a session of its own, and the script itself: all deaf to SIGTERM.
			script := write(t, "tree", fmt.Sprintf("trap '' TERM\nsleep 600 &\necho $! >> %s\n(%s sleep 600 & echo $! >> %[1]s)\necho $$ >> %[1]s\nwait\n", noted, setsid))
			running := lab.NewUser(t).Start(t, slices.Concat([]string{"bench"}, c.flags, []string{"sh " + script + " {port}"})...)
			lab.Until(t, "three processes", func() bool { return len(pids(noted)) == 3 })
			var result lab.Result
			if c.signal == nil {
				result = running.Wait(t)
			} else {
				result = running.Stop(t, c.signal)
			}
			if c.code != 0 && (result.Code != c.code || slices.ContainsFunc(pids(noted), alive) || c.signal == nil && !strings.Contains(result.Stderr, "--timeout")) {
				t.Errorf("%+v, or something is left", result)
			}
			lab.Until(t, "the end of all three", func() bool { return !slices.ContainsFunc(pids(noted), alive) })
		})
	}
}

func TestOllamasContextIsVariedAndPutBack(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, r lab.Release) {
		o := lab.StartOllama(t, lab.Options{Release: r})
		o.Create(t, "tiny", lab.Tiny, "num_thread 1")
		o.Post(t, "/api/generate", `{"model": "tiny", "keep_alive": "1h", "options": {"num_ctx": 1536}}`)
		run := bench(t, lab.NewUser(t), 0, o.URL+" --vary ctx=512,1k --rounds 2 --users 1 --requests 2 --gen-tokens 8")
		if len(run.Setups) != 2 || *run.Setups[0].ContextTokens != 512 || *run.Setups[1].ContextTokens != 1024 || run.Ranking[1].Rank == nil {
			t.Errorf("%s", lab.JSON(run.Outline()))
		}
		if _, loaded := o.Get(t, "/api/ps"); !strings.Contains(loaded, `"context_length":1536`) {
			t.Errorf("afterwards: %s", loaded)
		}
	})
}
