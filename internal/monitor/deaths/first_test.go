package deaths

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/sample"
)

// These tests are of the first recordings, whose accounts were already tied to a server.

func hearFirst(j *Judge, d sample.Death) []Death {
	return j.Hear(sample.Sample{Server: "s", Time: at(hour * 9), Death: &d})
}

func TestFirstRecordingsGiveOneEventForEachDeath(t *testing.T) {
	type batch = []sample.Account
	const oom, gpu, count, flag = sample.ContainerOOM, sample.GPULog, sample.CgroupCount, sample.ContainerState
	for _, c := range []struct {
		name    string
		past    bool
		batches []batch
		want    string
	}{
		{"four oom events", false, []batch{{said(oom, 0), said(oom, 20)}, {said(oom, 700), said(oom, 1400), exit(1500, 137)}}, "oom"},
		{"a busy daemon's late event", false, []batch{{kernel(0, 7), said(oom, 2050), kernel(5450, 8), said(oom, 5440)}}, "oom oom"},
		{"an oom event after the exit", false, []batch{{exit(0, 137), said(oom, 30)}}, "oom"},
		{"a fast restart loop", false, []batch{{said(oom, 0), exit(80, 137), said(oom, 600), exit(680, 137)}}, "oom oom"},
		{"two runners at once", false, []batch{{kernel(0, 7), kernel(50, 8), said(oom, 10), between(count, -900, 300), between(count, -900, 300)}}, "oom oom"},
		{"an oom event that killed nothing", false, []batch{{{By: oom, At: at(0), Hint: true}}}, ""},
		{"a hint, and exit code 137", false, []batch{{{By: oom, At: at(0), Hint: true}, exit(100, 137)}}, "oom"},
		{"kill -9", false, []batch{{exit(0, 137)}}, "crash"},
		{"kill -9 long after a runner's kill", false, []batch{{said(oom, 0)}, {exit(60_000, 137), between(flag, -hour, 60_000)}}, "oom crash"},
		{"a runner's kill, then its server's word", false, []batch{{between(count, -900, 0)}, {said(sample.WorkerLog, 400)}}, "oom"},
		{"GPU failures, then an abort", false, []batch{{said(gpu, 0), said(gpu, 5)}, {said(gpu, 900)}, {exit(20_000, 134)}}, "gpu"},
		{"GPU failures in two runs", false, []batch{{said(gpu, 0), exit(100, 1)}, {said(gpu, 2000), exit(2100, 1)}}, "gpu gpu"},
		{"a unit's kill, then systemd's word", false, []batch{{kernel(0, 7)}, {unitExit(400, 137)}}, "oom"},
		{"a unit that crashes twice", false, []batch{{unitExit(0, 139), unitExit(300, 139)}}, "crash crash"},
		{"earlyoom's two signals", false, []batch{{{By: sample.Earlyoom, At: at(0), PID: 9}, {By: sample.Earlyoom, At: at(9000), PID: 9}}}, "oom"},
		{"past: the kernel's clock is off", true, []batch{{kernel(-40_000, 7), said(oom, 0), exit(90, 137), between(flag, -900, 90)}}, "oom"},
		{"past: the count knows of more", true, []batch{{kernel(0, 7), between(count, -hour, hour), between(count, -hour, hour), between(flag, -hour, hour)}}, "oom oom"},
		{"past: the clock is off, and only a flag is left", true, []batch{{kernel(40_000, 7), said(flag, 0)}}, "oom"},
		{"past: two killers", true, []batch{{kernel(0, 7), said(sample.Oomd, 60_000)}}, "oom oom"},
		{"past: kill -9, and a kill in the next run", true, []batch{{exit(0, 137), kernel(2*hour, 7), between(count, -900, 3*hour)}}, "oom"},
		{"past: crashes are no news", true, []batch{{exit(0, 1)}}, ""},
		{"a witness of a later release", false, []batch{{said("new", 0)}}, ""},
	} {
		var j Judge
		var got []Death
		for _, accounts := range c.batches {
			got = append(got, hearFirst(&j, sample.Death{Past: c.past, Accounts: accounts})...)
		}
		if kinds(got) != c.want {
			t.Errorf("%s: got %q, want %q", c.name, kinds(got), c.want)
		}
	}
}

func TestNewCollectorTellsOnlyWhatIsNew(t *testing.T) {
	var j Judge
	hearFirst(&j, sample.Death{Accounts: []sample.Account{said(sample.ContainerOOM, 0)}})
	count := between(sample.CgroupCount, -60_000, 60_000)
	for _, want := range []int{1, 0} {
		j.Restart()
		if got := hearFirst(&j, sample.Death{Past: true, Accounts: []sample.Account{count, count}}); len(got) != want {
			t.Errorf("%d new deaths, want %d", len(got), want)
		}
	}
}

func TestFirstRecordingsKeepTheirWords(t *testing.T) {
	type accounts = []sample.Account
	container := &sample.Limit{Bytes: 8 << 30, Of: "container"}
	for _, c := range []struct {
		death       sample.Death
		summary     string
		has, hasNot []string
	}{
		{
			sample.Death{Engine: "ollama", Container: "ai", Limit: container, Loading: true, Settings: &sample.Settings{Context: new(int64(32768)), NoMmap: true},
				Accounts: accounts{{By: sample.CgroupCount, Worker: true}}},
			"runner killed at the container's 8.0 GiB limit, loading 32k of context",
			[]string{"use_mmap", "from 32768 tokens (num_ctx", "OLLAMA_KV_CACHE_TYPE", "docker update --memory 16384M --memory-swap 16384M ai`"},
			[]string{"prompt cache", "at once"},
		},
		{
			sample.Death{Engine: "llama-server", Limit: container, Container: "ai", Accounts: accounts{{By: sample.KernelLog, HostFull: true}},
				Settings: &sample.Settings{Flags: []string{"-np", "4"}, Parallel: new(int64(4)), CacheTypeK: "q8_0"}},
			"killed as the machine ran out of memory",
			[]string{"--cache-ram", "fewer than 4 requests at once (-np)"}, []string{"docker update", "mmap", "-ctk"},
		},
		{
			sample.Death{Engine: "llama-server", Unit: "llm.service", Limit: &sample.Limit{Bytes: 300 << 20, Of: "unit"},
				Settings: &sample.Settings{Flags: []string{"--mlock"}, Mlock: true, CacheRAMMiB: new(int64(0))}, Accounts: accounts{{By: sample.HostCount}}},
			"probably killed at the unit's 300 MiB limit",
			[]string{"--mlock", "systemctl set-property llm.service MemoryMax"}, []string{"--cache-ram"},
		},
		{
			sample.Death{Engine: "llama-server", Settings: &sample.Settings{GPULayers: new(int64(99)), NoMmap: true}, Accounts: accounts{{By: sample.GPULog}}},
			"ran out of GPU memory", []string{"fewer than 99 layers"}, []string{"mmap", "RAM"},
		},
		{sample.Death{Container: "ai", Accounts: accounts{kernel(0, 7)}}, "killed at the container's memory limit", []string{"docker update"}, []string{"free some"}},
		{
			sample.Death{Accounts: accounts{{By: sample.KernelLog, LimitBytes: 250 << 20, AnonymousBytes: 100 << 20}}},
			"killed at the cgroup's 250 MiB limit", []string{"only 100 MiB of the 250 MiB"}, nil,
		},
		{sample.Death{Accounts: accounts{{By: sample.Oomd}}}, "killed by systemd-oomd as memory ran short", []string{"ManagedOOMPreference"}, []string{"()"}},
		{sample.Death{Accounts: accounts{exit(0, 139)}}, "crashed (segmentation fault)", nil, []string{"."}},
	} {
		d := hearFirst(&Judge{}, c.death)[0]
		var context *int64
		if c.death.Settings != nil {
			context = c.death.Settings.Context
		}
		if got := d.Summary(context); got != c.summary {
			t.Errorf("got %q, want %q", got, c.summary)
		}
		advice := adviceOn(d, context)
		for _, word := range slices.Concat(c.has, c.hasNot) {
			if strings.Contains(advice, word) != slices.Contains(c.has, word) {
				t.Errorf("%s: %q in %q", c.summary, word, advice)
			}
		}
	}
}
