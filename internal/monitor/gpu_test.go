package monitor

import (
	"strings"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const gibibyte = int64(1 << 30)

// watchGPU feeds a server "s" on a host with 128 GiB of RAM, for some rounds of a second.
func watchGPU(rounds int64, at func(round int64) (g sample.GPU, ramUsed int64)) (last Snapshot, warnings []Event) {
	var m Monitor
	feed := func(round int64, s sample.Sample) {
		s.Mono = time.Duration(round) * time.Second
		s.Host, s.Time = "box", time.Unix(1e9, 0).Add(s.Mono)
		snapshot, made := m.Feed(s)
		if made {
			last = snapshot
		}
		for _, e := range snapshot.Events {
			if e.Kind == MemoryWarning {
				warnings = append(warnings, e)
			}
		}
	}
	feed(0, sample.Sample{Server: "s", Found: &sample.Found{Name: "s", Local: true}})
	feed(0, sample.Sample{Server: "s", Status: &sample.Status{Health: sample.Ready}})
	for round := range rounds {
		g, ramUsed := at(round)
		feed(round, sample.Sample{Machine: &sample.Machine{MemoryUsed: ramUsed, MemoryTotal: 128 * gibibyte}})
		feed(round, sample.Sample{GPUs: &sample.GPUs{Devices: []sample.GPU{g}}})
		feed(round, sample.Sample{Server: "s", Usage: &sample.Usage{Memory: gibibyte, Anonymous: new(gibibyte)}})
		feed(round, sample.Sample{Tick: &sample.Tick{}})
	}
	return last, warnings
}

func spark(held int64) sample.GPU {
	return sample.GPU{Maker: sample.NVIDIA, Unified: true, Processes: []sample.GPUProcess{{PID: 7, Server: "s", Bytes: &held}}}
}

// strixHalo has 1 GiB carved out and full, and may map 124 GiB of RAM.
func strixHalo(inRAM int64) sample.GPU {
	used := gibibyte + inRAM
	return sample.GPU{
		Maker: sample.AMD, Unified: true, CarveOut: gibibyte, CarveOutUsed: gibibyte,
		MemoryUsed: &used, MemoryTotal: new(125 * gibibyte), MemoryFree: new(125*gibibyte - used),
		Processes: []sample.GPUProcess{{PID: 7, Server: "s", Bytes: &used, CarveOutBytes: gibibyte}},
	}
}

func TestGrowthOnAUnifiedGPUIsWarnedOfAsRAM(t *testing.T) {
	for name, gpu := range map[string]func(int64) sample.GPU{
		"DGX Spark":  spark,
		"Strix Halo": strixHalo,
		"Strix Halo, and another user's server": func(held int64) sample.GPU {
			g := strixHalo(held)
			g.Processes, g.ClosedServers = nil, []string{"s"}
			return g
		},
	} {
		// Other programs hold 48 GiB, so the 20 that are left last 40 s.
		_, warnings := watchGPU(20, func(round int64) (sample.GPU, int64) {
			held := 60*gibibyte + round*gibibyte/2
			return gpu(held), 48*gibibyte + held
		})
		if len(warnings) != 1 {
			t.Fatalf("%s: %+v", name, warnings)
		}
		w := warnings[0]
		end := *w.SecondsLeft + float64(w.Time.Unix()-1e9)
		if end != 40 || !strings.Contains(w.Message, "shared with the GPU") || !strings.Contains(w.Message, "the machine's 128") {
			t.Errorf("%s: %q foretells the end at %v s", name, w.Message, end)
		}
	}
}

func TestSharedMemoryIsBoundedByTheRAMThatIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		gpu  sample.GPU
		want [4]int64
	}{
		"DGX Spark":  {spark(60 * gibibyte), [4]int64{60, 60, 20, 128}},
		"Strix Halo": {strixHalo(60 * gibibyte), [4]int64{61, 60, 20, 125}},
	} {
		snapshot, _ := watchGPU(1, func(int64) (sample.GPU, int64) { return c.gpu, 108 * gibibyte })
		g := snapshot.Hosts[0].GPUs[0]
		var got [4]int64
		for i, bytes := range []*int64{g.MemoryUsedBytes, g.MemoryInRAMBytes, g.MemoryFreeBytes, g.MemoryTotalBytes} {
			got[i] = maybe.Value(bytes) / gibibyte
		}
		if !g.MemoryShared || got != c.want {
			t.Errorf("%s: used, in RAM, free and total are %v GiB, want %v", name, got, c.want)
		}
	}
}

func TestGPUListsAllWhoHoldItsMemory(t *testing.T) {
	snapshot, _ := watchGPU(1, func(int64) (sample.GPU, int64) {
		return sample.GPU{Processes: []sample.GPUProcess{
			{PID: 5, Hidden: true},
			{PID: 6, Name: "Xorg", Bytes: new(gibibyte), Graphics: true},
			{PID: 7, Name: "llama-server", Bytes: new(9 * gibibyte), Server: "s"},
		}}, gibibyte
	})
	var got []string
	for _, p := range snapshot.Hosts[0].GPUs[0].Processes {
		got = append(got, maybe.Or(p.Name, "?")+" "+maybe.Or(p.ServerID, "-"))
	}
	if strings.Join(got, ", ") != "llama-server box/s, Xorg -, ? -" {
		t.Error(got)
	}
}
