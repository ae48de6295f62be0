package bandwidth

import (
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// Without CAP_PERFMON, neither the kernel nor Vulkan says how full an Intel card is.
func TestIntelCardOfUnknownFullness(t *testing.T) {
	const gib = int64(1 << 30)
	for name, c := range map[string]struct {
		held        int64
		modelLoaded bool
		refused     bool
		free        int64
	}{
		"no model":                    {held: gib / 8, free: 12*gib - gib/8},
		"a model that can be seen":    {held: 9 * gib, modelLoaded: true, free: 3 * gib},
		"a model that fills it":       {held: 12*gib - gib/2, modelLoaded: true, refused: true},
		"a model that cannot be seen": {held: gib / 8, modelLoaded: true, refused: true},
	} {
		card := sample.GPU{
			Maker: sample.Intel, Driver: "xe", PCI: "0000:03:00.0", MemoryTotal: new(12 * gib),
			Processes: []sample.GPUProcess{{Bytes: &c.held}},
		}
		j, _, err := plan(0, sample.GPUs{Devices: []sample.GPU{card}}, Request{ModelLoaded: c.modelLoaded})
		if (err != nil) != c.refused || (err == nil && maybe.Value(j.FreeBytes) != c.free) {
			t.Errorf("%s: %d bytes free, %v", name, maybe.Value(j.FreeBytes), err)
		}
	}
}
