package deaths

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
)

const hour = 3600_000

func at(ms int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(ms) * time.Millisecond) }

func said(by sample.Witness, ms int) sample.Account { return sample.Account{By: by, At: at(ms)} }

func between(by sample.Witness, from, to int) sample.Account {
	return sample.Account{By: by, Since: at(from), At: at(to)}
}

func kernel(ms, pid int) sample.Account {
	return sample.Account{By: sample.KernelLog, At: at(ms), PID: pid}
}

func exit(ms, code int) sample.Account {
	return sample.Account{By: sample.ContainerExit, At: at(ms), ExitCode: code}
}

func unitExit(ms, code int) sample.Account {
	return sample.Account{By: sample.UnitExit, At: at(ms), ExitCode: code}
}

// kinds lists the last word on each death.
func kinds(told []Death) string {
	var ids, words []string
	for _, d := range told {
		word := "crash"
		switch {
		case d.Cause.IsOOM():
			word = "oom"
		case d.Cause == GPUMemory:
			word = "gpu"
		}
		if i := slices.Index(ids, d.ID); i >= 0 {
			words[i] = word
		} else {
			ids, words = append(ids, d.ID), append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func adviceOn(d Death, context *int64) string {
	return strings.Join(Advise(Setup{
		Cause: d.Cause, Subject: d.Subject, Limit: d.Limit, Context: context, AnonymousBytes: d.AnonymousBytes, UnitStopped: d.UnitStopped,
	}), " ")
}

const (
	slice   = "/system.slice"
	mainPID = 100
)

// server runs in a group of its own, with a limit and a runner.
func server(change func(*sample.Subject)) sample.Subject {
	group := slice + "/llm.service"
	s := sample.Subject{
		ID: 1, Key: "8080", Engine: "ollama", Since: at(-hour), Unit: "llm.service", Cgroup: group, Owns: true, Counted: true, Several: true,
		Limit:     &sample.Limit{Bytes: 400 << 20, Of: "unit", Cgroup: group},
		Processes: []sample.Process{{PID: mainPID, Name: "ollama"}, {PID: mainPID + 1, Name: "llama-server", Worker: true}},
	}
	if change != nil {
		change(&s)
	}
	return s
}

// own makes an account one from the server's own log or cgroup.
func own(a sample.Account) sample.Account {
	a.Subject = 1
	return a
}

func ended(pid int, countedIn string) sample.Account {
	return sample.Account{By: sample.ProcessEnd, Subject: 1, Since: at(-500), At: at(500), PID: pid, Worker: pid != mainPID, CountedIn: countedIn}
}

func counted(by sample.Witness, group string) sample.Account {
	return sample.Account{By: by, Since: at(-500), At: at(500), Cgroup: group, AllLimits: true}
}

func hear(j *Judge, ms int, s sample.Subject, accounts ...sample.Account) []Death {
	return j.Hear(sample.Sample{Time: at(ms), Death: &sample.Death{Evidence: accounts, Subjects: []sample.Subject{s}}})
}

func TestVerdictsInAnyOrder(t *testing.T) {
	type accounts = []sample.Account
	const count, hit, runner = sample.CgroupCount, sample.LimitHit, mainPID + 1
	group := server(nil).Cgroup
	inShell := func(s *sample.Subject) { s.Owns, s.Unit, s.Limit, s.Cgroup = false, "", nil, "/session.scope" }
	reloading := func(context int64) func(*sample.Subject) {
		return func(s *sample.Subject) {
			inShell(s)
			s.Processes[1].Settings = &sample.Settings{Context: new(int64(4096))}
			s.Loads = []sample.Load{{Began: at(40), Worker: true, Settings: &sample.Settings{Context: &context}}}
		}
	}
	notified := func(s *sample.Subject) { s.Notified = true }
	for name, c := range map[string]struct {
		change   func(*sample.Subject)
		fullness Fullness
		accounts accounts
		want     string
	}{
		"a count with no limit hit": {accounts: accounts{counted(count, group), ended(runner, group)}, want: "runner killed as the machine ran out of memory"},
		"a count with one": {
			accounts: accounts{counted(count, group), counted(hit, group), ended(runner, group)}, want: "runner killed at the unit's 400 MiB limit",
		},
		"a count that cannot tell": {accounts: accounts{own(said(count, 0)), ended(mainPID, slice)}, want: "killed for want of memory"},
		"the same, near the limit": {
			fullness: Fullness{NearLimit: true}, accounts: accounts{own(said(count, 0)), ended(mainPID, slice)}, want: "killed at the unit's 400 MiB limit",
		},
		"the machine's kill, as a neighbour hits its limit": {
			change:   notified,
			accounts: accounts{own(said(sample.CgroupNotice, 0)), counted(count, slice), counted(count, slice), counted(hit, slice), ended(mainPID, slice)},
			want:     "killed as the machine ran out of memory",
		},
		"systemd stops the unit": {
			accounts: accounts{kernel(0, runner), ended(runner, slice), ended(mainPID, slice), own(said(sample.UnitFailed, 2000))},
			want:     "runner killed for want of memory; systemd then stopped the whole unit",
		},
		"the whole group goes": {
			accounts: accounts{kernel(0, runner), counted(sample.KernelGroup, group), counted(count, group), counted(count, group), ended(runner, slice), ended(mainPID, slice)},
			want:     "killed as the machine ran out of memory",
		},
		"only systemd knows, and nothing was counted": {
			change:   notified,
			accounts: accounts{ended(mainPID, slice), own(unitExit(0, 137)), own(said(sample.UnitFailed, 0))}, want: "killed by systemd-oomd as memory ran short",
		},
		"a plain end, as another unit is killed":  {change: notified, accounts: accounts{ended(mainPID, slice), counted(count, slice)}},
		"a stop, as another unit is killed":       {accounts: accounts{own(said(sample.UnitStop, -100)), ended(mainPID, slice), counted(count, slice)}},
		"a shell's server ends as another is hit": {change: inShell, accounts: accounts{ended(mainPID, "/session.scope"), counted(sample.HostCount, "")}},
		"the kernel names another in the same group": {
			change: inShell, accounts: accounts{ended(mainPID, "/session.scope"), counted(count, "/session.scope"), kernel(0, 7)},
		},
		"a kill in a shell's group": {
			change: inShell, accounts: accounts{ended(mainPID, "/session.scope"), counted(count, "/session.scope")},
			want: "probably killed as the machine ran out of memory",
		},
		"a reload, as another is killed in the shell": {
			change: reloading(2048), accounts: accounts{ended(runner, "/session.scope"), counted(count, "/session.scope")},
		},
		"a runner's kill in a shell, and a second try": {
			change: reloading(4096), accounts: accounts{ended(runner, "/session.scope"), counted(count, "/session.scope")},
			want: "runner probably killed as the machine ran out of memory",
		},
		"a runner that is unloaded as another is killed": {accounts: accounts{ended(runner, ""), counted(sample.HostCount, "")}},
		"only a coincidence": {
			accounts: accounts{ended(mainPID, ""), counted(sample.HostCount, "")},
			want:     "ended; some process was killed for want of memory, and whether it was this one is not known",
		},
		"kill -9":               {accounts: accounts{ended(mainPID, slice), own(unitExit(0, 137))}, want: "killed by SIGKILL, with no sign that memory ran out"},
		"a stop that took long": {accounts: accounts{own(said(sample.UnitStop, -90_000)), ended(mainPID, slice), own(unitExit(0, 137))}},
		"a crash after a restart": {
			accounts: accounts{own(said(sample.UnitStop, -9000)), own(said(sample.UnitStart, -8000)), ended(mainPID, slice), own(unitExit(0, 1))},
			want:     "exited with code 1",
		},
		"a runner that is unloaded":                     {accounts: accounts{ended(runner, group)}},
		"a runner that is unloaded after a GPU's reset": {accounts: accounts{said(sample.GPUFault, -9000), ended(runner, group)}},
		"an Xid": {
			accounts: accounts{{By: sample.GPUFault, At: at(-9000), PID: runner, Xid: 31}, ended(runner, group)},
			want:     "runner crashed on the GPU's error Xid 31 (a bad access to GPU memory)",
		},
		"another program's Xid": {
			accounts: accounts{{By: sample.GPUFault, At: at(-900), PID: 7, Xid: 31}, ended(mainPID, slice), own(unitExit(0, 1))}, want: "exited with code 1",
		},
		"a reset": {
			accounts: accounts{said(sample.GPUFault, -9000), ended(mainPID, slice), own(unitExit(0, 134))}, want: "probably crashed as the GPU hung or was reset",
		},
		"a segfault in a shell": {
			change: inShell, accounts: accounts{{By: sample.Segfault, At: at(0), PID: mainPID}, ended(mainPID, "")}, want: "crashed (segmentation fault)",
		},
		"a segfault in a thread of a server with no engine's name": {
			change: inShell,
			accounts: accounts{
				{By: sample.Segfault, At: at(0), PID: 7, Process: "python3"},
				{By: sample.ProcessEnd, Subject: 1, Since: at(-500), At: at(500), PID: mainPID, Process: "python3"},
			},
			want: "probably crashed (segmentation fault)",
		},
		"another program's segfault": {
			change: inShell, accounts: accounts{{By: sample.Segfault, At: at(0), PID: 7, Process: "chrome"}, ended(mainPID, "")},
		},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		for range 12 {
			random.Shuffle(len(c.accounts), func(i, k int) { c.accounts[i], c.accounts[k] = c.accounts[k], c.accounts[i] })
			j := Judge{Fullness: func(string, time.Time) Fullness { return c.fullness }}
			var got []string
			for _, d := range hear(&j, 3000, server(c.change), c.accounts...) {
				got = append(got, d.Summary(nil))
			}
			if strings.Join(got, " | ") != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
				break
			}
		}
	}
}

// In a container, llmtop cannot compare the kernel's process ids with its own.
func TestAnotherProgramsKillIsNotTheServersWherePIDsDiffer(t *testing.T) {
	var j Judge
	line := kernel(0, 7)
	line.HostFull = true
	d := &sample.Death{
		ForeignPIDs: true, SeesKernel: true, Subjects: []sample.Subject{server(nil)},
		Evidence: []sample.Account{line, ended(mainPID, ""), counted(sample.HostCount, "")},
	}
	if got := j.Hear(sample.Sample{Time: at(3000), Death: d}); len(got) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestSegfaultBeforeTheStartIsToldOnceForAllItsThreads(t *testing.T) {
	line := func(ms, thread int, name, engine string) sample.Account {
		return sample.Account{By: sample.Segfault, At: at(ms), Past: true, PID: thread, Process: name, Engine: engine}
	}
	d := &sample.Death{All: true, SeesKernel: true, Evidence: []sample.Account{
		line(0, 7, "llama-server", "llama-server"), line(20, 8, "llama-server", "llama-server"), line(9000, 9, "chrome", ""),
	}}
	got := new(Judge).Hear(sample.Sample{Time: at(hour), Death: d})
	if len(got) != 1 || got[0].Cause != Segfault || !got[0].Certain || !got[0].At.Equal(at(0)) || len(got[0].Evidence) != 1 {
		t.Errorf("got %+v", got)
	}
}

// A unit that has failed has no cgroup left, and the machine's other counts say nothing of it.
func TestFailedUnitIsNotJudgedByAnothersCount(t *testing.T) {
	count := sample.Account{By: sample.CgroupCount, Since: at(-hour), At: at(hour), Past: true, Cgroup: "/machine.slice", AllLimits: true}
	failed := own(said(sample.UnitFailed, 0))
	failed.Past = true
	got := hear(&Judge{}, hour, sample.Subject{ID: 1, Unit: "llm.service", Owns: true}, count, failed)
	if len(got) != 1 || got[0].Cause != Memory || strings.Contains(strings.Join(got[0].Evidence, "\n"), count.Cgroup) {
		t.Errorf("got %+v", got)
	}
}

func TestADeathComesAgainOnlyWithANewCause(t *testing.T) {
	var j Judge
	s := server(nil)
	first := hear(&j, 600, s, ended(mainPID, slice), own(unitExit(0, 137)))
	line := kernel(0, mainPID)
	line.HostFull = true
	second := hear(&j, 9000, s, line)
	if len(first) != 1 || len(second) != 1 || second[0].ID != first[0].ID || *second[0].Was != Signal || second[0].Cause != Machine {
		t.Fatalf("got %+v, then %+v", first, second)
	}
	if third := hear(&j, 9500, s, own(said(sample.UnitOOM, 0))); len(third) != 0 {
		t.Errorf("a further witness gave %+v", third)
	}
}

func TestEachRunnersEndIsItsOwn(t *testing.T) {
	var j Judge
	s := server(func(s *sample.Subject) {
		s.Processes = append(s.Processes, sample.Process{PID: 102, Worker: true}, sample.Process{PID: 103, Worker: true})
	})
	end := func(pid, ms int, stillListed bool) (told []Death) {
		a := own(between(sample.ProcessEnd, ms-1000, ms))
		a.PID, a.Worker = pid, true
		told = hear(&j, ms, s, a)
		if stillListed {
			j.MissRunner(at(ms), s.Key, "m", time.Second)
		}
		return append(told, j.Tick(at(ms+2500))...)
	}
	if unloaded := end(101, 0, false); len(unloaded) != 0 {
		t.Errorf("an unload gave %+v", unloaded)
	}
	for i, pid := range []int{102, 103} {
		ms := 6000 * (i + 1)
		if got := end(pid, ms, true); len(got) != 1 || got[0].PID != pid || !got[0].At.Equal(at(ms)) {
			t.Errorf("the end of %d gave %+v", pid, got)
		}
	}
}

func TestARunnerLostBeforeTheStartIsNoNewDeath(t *testing.T) {
	var j Judge
	j.MissRunner(at(0), "8080", "m", time.Second)
	first := j.Tick(at(3000))
	j.Restart()
	j.MissRunner(at(20_000), "8080", "m", 0)
	if again := j.Tick(at(23_000)); len(first) != 1 || len(again) != 0 {
		t.Errorf("got %+v, then %+v", first, again)
	}
}

func TestADeathWaitsForASlowSourceButNotForGood(t *testing.T) {
	var j Judge
	d := &sample.Death{Awaited: true, Subjects: []sample.Subject{server(nil)}, Evidence: []sample.Account{ended(mainPID, slice), own(unitExit(0, 137))}}
	early := append(j.Hear(sample.Sample{Time: at(600), Death: d}), j.Tick(at(5000))...)
	if late := j.Tick(at(20_000)); len(early) != 0 || len(late) != 1 {
		t.Errorf("got %+v, then %+v", early, late)
	}
}

func TestEvidenceAndServersAreForgotten(t *testing.T) {
	var j Judge
	for i := range 3 * maxTold {
		s := sample.Subject{ID: i + 1, Key: at(i).String(), ContainerID: at(i).String()}
		a := exit(i*60_000, 1)
		a.ContainerID = s.ContainerID
		if got := hear(&j, i*60_000, s, a); len(got) != 1 {
			t.Fatalf("crash %d gave %+v", i, got)
		}
		j.Tick(at(i * 60_000))
	}
	if len(j.entries) > 3 || len(j.subjects) > 3 || len(j.told) > maxTold {
		t.Errorf("%d accounts, %d servers and %d deaths are kept", len(j.entries), len(j.subjects), len(j.told))
	}
}

func TestAdviceIsInTheRightToolsWords(t *testing.T) {
	container, unit := &sample.Limit{Bytes: 1 << 30, Of: "container"}, &sample.Limit{Bytes: 1 << 30, Of: "unit"}
	for want, setup := range map[string]Setup{
		"`podman update --memory 2048M":                 {Limit: container, Subject: sample.Subject{Container: "ai", Runtime: "podman"}},
		"ai.container, as in PodmanArgs=--memory=2048M": {Limit: container, Subject: sample.Subject{Container: "ai", Unit: "ai.service"}},
		"`systemctl --user set-property ai.service":     {Limit: unit, Subject: sample.Subject{Unit: "ai.service", UserUnit: true}},
		"`sudo systemctl set-property ai.slice":         {Limit: &sample.Limit{Bytes: 1 << 30, Of: "unit", Cgroup: "/ai.slice"}, Subject: sample.Subject{Unit: "ai.service"}},
		"the option --memory of `docker update`":        {Limit: &sample.Limit{Of: "container"}, Subject: sample.Subject{Container: "ai"}},
		"OOMPolicy=continue":                            {Limit: unit, UnitStopped: true},
		"Environment=NAME=VALUE":                        {Limit: unit, Subject: sample.Subject{Engine: "ollama", Unit: "ollama.service"}},
		"--ctx-checkpoints": {Limit: unit, Subject: sample.Subject{
			Engine: "llama-server", Settings: &sample.Settings{Flags: []string{"-m"}}, Shape: &sample.Shape{Window: 1024},
		}},
	} {
		setup.Cause = Limit
		if got := strings.Join(Advise(setup), " "); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
