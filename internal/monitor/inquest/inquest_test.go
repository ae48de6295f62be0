package inquest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/sample"
)

var epoch = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func at(ms int) time.Time { return epoch.Add(time.Duration(ms) * time.Millisecond) }

func kernel(ms, pid int) sample.Account {
	return sample.Account{By: sample.KernelLog, At: at(ms), PID: pid}
}
func said(by sample.Witness, ms int) sample.Account { return sample.Account{By: by, At: at(ms)} }
func span(by sample.Witness, from, to int) sample.Account {
	return sample.Account{By: by, Since: at(from), At: at(to)}
}
func exit(ms, code int) sample.Account {
	return sample.Account{By: sample.ContainerExit, At: at(ms), ExitCode: code}
}

func causes(past bool, batches ...[]sample.Account) (got []Cause) {
	var q Inquest
	for _, accounts := range batches {
		for _, c := range q.Hear(&sample.Death{Past: past, Accounts: accounts}) {
			got = append(got, c.Cause())
		}
	}
	return got
}

func TestOneEventForEachDeath(t *testing.T) {
	type batch = []sample.Account
	const oom, gpu, hour = sample.ContainerOOM, sample.GPULog, 3600_000
	for _, c := range []struct {
		name    string
		past    bool
		batches []batch
		want    []Cause
	}{
		{"four oom events", false, []batch{{said(oom, 0), said(oom, 20)}, {said(oom, 700), said(oom, 1400), exit(1500, 137)}}, []Cause{Memory}},
		{"an oom event after the exit", false, []batch{{exit(0, 137), said(oom, 30)}}, []Cause{Memory}},
		{"a fast restart loop", false, []batch{{said(oom, 0), exit(80, 137), said(oom, 600), exit(680, 137)}}, []Cause{Memory, Memory}},
		{"two runners at once", false, []batch{{kernel(0, 7), kernel(50, 8), said(oom, 10), span(sample.CgroupCount, -900, 300), span(sample.CgroupCount, -900, 300)}}, []Cause{Memory, Memory}},
		{"an oom event that killed nothing", false, []batch{{{By: oom, At: at(0), Hint: true}}}, nil},
		{"kill -9", false, []batch{{exit(0, 137)}}, []Cause{Crash}},
		{"kill -9 long after a runner's kill", false, []batch{{said(oom, 0)}, {exit(60_000, 137), span(sample.ContainerState, -hour, 60_000)}}, []Cause{Memory, Crash}},
		{"a crash as something else is killed", false, []batch{{exit(0, 139), {By: sample.HostCount, At: at(0), Hint: true}}}, []Cause{Crash}},
		{"a runner's kill, then its server's word", false, []batch{{span(sample.CgroupCount, -900, 0)}, {said(sample.WorkerLog, 400)}}, []Cause{Memory}},
		{"GPU failures, then an abort", false, []batch{{said(gpu, 0), said(gpu, 5)}, {said(gpu, 900)}, {exit(20_000, 134)}}, []Cause{GPUMemory}},
		{"GPU failures in two runs", false, []batch{{said(gpu, 0), exit(100, 1)}, {said(gpu, 2000), exit(2100, 1)}}, []Cause{GPUMemory, GPUMemory}},
		{"a unit's kill, then systemd's word", false, []batch{{kernel(0, 7)}, {{By: sample.UnitExit, At: at(400), ExitCode: 137}}}, []Cause{Memory}},
		{"a unit that crashes twice", false, []batch{{{By: sample.UnitExit, At: at(0), ExitCode: 139}, {By: sample.UnitExit, At: at(300), ExitCode: 139}}}, []Cause{Crash, Crash}},
		{"earlyoom's two signals", false, []batch{{{By: sample.Earlyoom, At: at(0), PID: 9}, {By: sample.Earlyoom, At: at(9000), PID: 9}}}, []Cause{Memory}},
		{"past: the kernel's clock is off", true, []batch{{kernel(-40_000, 7), said(oom, 0), exit(90, 137), span(sample.ContainerState, -900, 90)}}, []Cause{Memory}},
		{"past: the count knows of more", true, []batch{{kernel(0, 7), span(sample.CgroupCount, -hour, hour), span(sample.CgroupCount, -hour, hour), span(sample.ContainerState, -hour, hour)}}, []Cause{Memory, Memory}},
		{"past: the kernel's clock is off, and only a flag is left", true, []batch{{kernel(40_000, 7), said(sample.ContainerState, 0)}}, []Cause{Memory}},
		{"past: two killers", true, []batch{{kernel(0, 7), said(sample.Oomd, 60_000)}}, []Cause{Memory, Memory}},
		{"past: crashes are no news", true, []batch{{exit(0, 1)}}, nil},
		{"a witness of a later release", false, []batch{{said("new", 0)}}, nil},
	} {
		if got := causes(c.past, c.batches...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestAKillInTheNextRunDoesNotMakeOneOfKill9(t *testing.T) {
	const hour = 3600_000
	var q Inquest
	cases := q.Hear(&sample.Death{Past: true, Accounts: []sample.Account{exit(0, 137), kernel(2*hour, 7), span(sample.CgroupCount, -900, 3*hour)}})
	if len(cases) != 1 || !cases[0].At().Equal(at(2*hour)) {
		t.Errorf("got %+v", cases)
	}
}

func TestAnyWitnessesGiveOneEventAKill(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		has := rapid.IntRange(1, 7).Draw(t, "witnesses")
		main := rapid.Bool().Draw(t, "main")
		var batches [][]sample.Account
		kills, now := rapid.IntRange(1, 6).Draw(t, "kills"), 0
		for pid := 1; pid <= kills; pid++ {
			now += rapid.IntRange(1500, 20_000).Draw(t, "gap")
			var accounts []sample.Account
			if has&1 != 0 {
				accounts = append(accounts, kernel(now, pid))
			}
			if has&2 != 0 {
				accounts = append(accounts, span(sample.CgroupCount, now-1000, now+300))
			}
			for range rapid.IntRange(1, 4).Draw(t, "events") * (has >> 2) {
				accounts = append(accounts, said(sample.ContainerOOM, now+rapid.IntRange(-20, 200).Draw(t, "delay")))
			}
			cut := rapid.IntRange(1, len(accounts)).Draw(t, "cut")
			if main {
				accounts = append(accounts, exit(now+250, 137))
			}
			batches = append(batches, accounts[:cut], accounts[cut:])
		}
		if got := causes(false, batches...); !slices.Equal(got, slices.Repeat([]Cause{Memory}, kills)) {
			t.Fatalf("%d kills gave %v", kills, got)
		}
	})
}

func TestNewCollectorTellsOnlyWhatIsNew(t *testing.T) {
	var q Inquest
	q.Hear(&sample.Death{Accounts: []sample.Account{said(sample.ContainerOOM, 0)}})
	count := span(sample.CgroupCount, -60_000, 60_000)
	for _, want := range []int{1, 0} {
		q.Reopen()
		if got := q.Hear(&sample.Death{Past: true, Accounts: []sample.Account{count, count}}); len(got) != want {
			t.Errorf("%d new cases, want %d", len(got), want)
		}
	}
}

func TestReports(t *testing.T) {
	container := &sample.Limit{Bytes: 8 << 30, Of: "container"}
	for _, c := range []struct {
		death       sample.Death
		message     string
		has, hasNot []string
	}{
		{
			sample.Death{Engine: "ollama", Container: "ai", Limit: container, Loading: true, Settings: &sample.Settings{Context: new(int64(32768)), NoMmap: true},
				Accounts: []sample.Account{{By: sample.CgroupCount, Worker: true}}},
			"runner killed at the container's 8.0 GiB limit, loading 32k of context",
			[]string{"use_mmap", "from 32768 tokens (num_ctx", "OLLAMA_KV_CACHE_TYPE", "docker update --memory 16384M --memory-swap 16384M ai`"}, []string{"prompt cache", "at once"},
		},
		{
			sample.Death{Engine: "llama-server", Limit: container, Container: "ai", Settings: &sample.Settings{Flags: []string{"-np", "4"}, Parallel: new(int64(4)), CacheTypeK: "q8_0"},
				Accounts: []sample.Account{{By: sample.KernelLog, HostFull: true}}},
			"killed as the machine ran out of memory",
			[]string{"--cache-ram", "fewer than 4 requests at once (-np)"}, []string{"docker update", "mmap", "-ctk"},
		},
		{
			sample.Death{Engine: "llama-server", Unit: "llm.service", Limit: &sample.Limit{Bytes: 300 << 20, Of: "unit"},
				Settings: &sample.Settings{Flags: []string{"--mlock"}, Mlock: true, CacheRAMMiB: new(int64(0))}, Accounts: []sample.Account{{By: sample.HostCount}}},
			"probably killed at the unit's 300 MiB limit",
			[]string{"--mlock", "systemctl set-property llm.service MemoryMax"}, []string{"--cache-ram"},
		},
		{
			sample.Death{Engine: "llama-server", Settings: &sample.Settings{GPULayers: new(int64(99)), NoMmap: true}, Accounts: []sample.Account{{By: sample.GPULog}}},
			"ran out of GPU memory", []string{"fewer than 99 layers"}, []string{"mmap", "RAM"},
		},
		{sample.Death{Container: "ai", Accounts: []sample.Account{kernel(0, 7)}}, "killed at the container's memory limit", []string{"docker update"}, []string{"free some"}},
		{
			sample.Death{Accounts: []sample.Account{{By: sample.KernelLog, LimitBytes: 250 << 20, AnonymousBytes: 100 << 20}}},
			"killed at the cgroup's 250 MiB limit", []string{"only 100 MiB of the 250 MiB"}, nil,
		},
		{sample.Death{Accounts: []sample.Account{{By: sample.Oomd}}}, "killed by systemd-oomd as memory ran short", []string{"ManagedOOMPreference"}, []string{"()"}},
		{sample.Death{Accounts: []sample.Account{exit(0, 139)}}, "crashed (segmentation fault)", nil, []string{"."}},
	} {
		r := new(Inquest).Hear(&c.death)[0].Report(&c.death, nil)
		if r.Message != c.message {
			t.Errorf("got %q, want %q", r.Message, c.message)
		}
		for _, word := range append(c.has, c.hasNot...) {
			if strings.Contains(r.Advice, word) != slices.Contains(c.has, word) {
				t.Errorf("%s: %q in %q", c.message, word, r.Advice)
			}
		}
	}
}

func TestOOMHintWithExit137IsAKill(t *testing.T) {
	at := time.Unix(1e9, 0)
	var q Inquest
	cases := q.Hear(&sample.Death{Accounts: []sample.Account{
		{By: sample.ContainerOOM, At: at, Hint: true},
		{By: sample.ContainerExit, At: at.Add(100 * time.Millisecond), ExitCode: 137},
	}})
	if len(cases) != 1 || cases[0].Cause() != Memory {
		t.Errorf("got %+v, want one kill for want of memory", cases)
	}
}
