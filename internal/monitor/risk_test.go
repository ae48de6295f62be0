package monitor

import (
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestWarningsOfRAMAndGPUMemory(t *testing.T) {
	const gib, step = 1 << 30, 100 << 20
	for name, c := range map[string]struct {
		ram, vram, cache int64
		health           sample.Health
		want             string
	}{
		"RAM":                     {ram: step, health: sample.Ready, want: "the machine's 16.0 GiB"},
		"GPU":                     {vram: step, health: sample.Ready, want: "GPU0's 16.0 GiB"},
		"page cache":              {cache: step, health: sample.Ready},
		"a load that leaves room": {ram: step, vram: step, health: sample.Loading},
	} {
		var m Monitor
		var warnings []Event
		feed := func(round int64, s sample.Sample) {
			s.Mono = time.Duration(round) * time.Second
			s.Host, s.Time = "box", time.Unix(1e9, 0).Add(s.Mono)
			snapshot, _ := m.Feed(s)
			for _, e := range snapshot.Events {
				if e.Kind == MemoryWarning {
					warnings = append(warnings, e)
				}
			}
		}
		feed(0, sample.Sample{Server: "s", Found: &sample.Found{Name: "s", Local: true}})
		feed(0, sample.Sample{Server: "s", Status: &sample.Status{Health: c.health}})
		for i := range int64(40) {
			ram, vram := 8*gib+i*c.ram, 8*gib+i*c.vram
			feed(i, sample.Sample{Machine: &sample.Machine{MemoryUsed: ram, MemoryTotal: 16 * gib}})
			feed(i, sample.Sample{GPUs: &sample.GPUs{Devices: []sample.GPU{
				{MemoryUsed: &vram, MemoryTotal: new(int64(16 * gib)), Processes: []sample.GPUProcess{{Server: "s", Bytes: &vram}}},
			}}})
			feed(i, sample.Sample{Server: "s", Usage: &sample.Usage{Memory: ram + i*c.cache, Anonymous: &ram}})
			feed(i, sample.Sample{Tick: &sample.Tick{}})
		}
		if len(warnings) != min(len(c.want), 1) {
			t.Fatalf("%s: %+v", name, warnings)
		}
		// At 100 MiB a second, the 8 GiB that were left last 82 s.
		for _, e := range warnings {
			if end := *e.SecondsLeft + float64(e.Time.Unix()-1e9); !strings.Contains(e.Message, c.want) || end != 82 {
				t.Errorf("%s: %q foretells the end at %v s", name, e.Message, end)
			}
		}
	}
}
