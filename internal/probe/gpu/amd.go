package gpu

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// amd reads a card of the amdgpu driver.
type amd struct {
	card *card
	// kfd is the folder of ROCm's processes, which any user can read. Each has its
	// memory on this card in kfdFile, which is empty where ROCm cannot use the card.
	kfd     folder
	kfdFile string
	// metrics is the last gpu_metrics table, and metricsAt when it was read.
	metrics   gpuMetrics
	metricsAt time.Time
}

func newAMD(root folder, c *card) *amd {
	a := &amd{card: c, kfd: root.sub("sys/class/kfd/kfd/proc")}
	for _, node := range root.glob("sys/class/kfd/kfd/topology/nodes/*") {
		minor := valueOf(node.text("properties"), "drm_render_minor ")
		if c.fixed.RenderNode != 0 && minor == strconv.Itoa(c.fixed.RenderNode) {
			a.kfdFile = "vram_" + node.text("gpu_id")
		}
	}
	// Only an APU has a northbridge voltage.
	c.fixed.Unified = c.hwmon.text("in1_label") == "vddnb"
	if !c.fixed.Unified && !readPowerState(c.device).asleep {
		c.fixed.Unified = gpuMetrics(c.device.bytes("gpu_metrics")).ofAPU()
	}
	return a
}

func (a *amd) regions() (local, system []string) { return []string{"vram"}, []string{"gtt"} }

func (a *amd) passive() bool { return true }

func (a *amd) readMemory(g *sample.GPU) {
	device := a.card.device
	g.MemoryUsed, g.MemoryTotal = device.size("mem_info_vram_used"), device.size("mem_info_vram_total")
	if g.MemoryUsed != nil && g.MemoryTotal != nil {
		// An APU holds a model both in its VRAM, which the firmware carves out, and in RAM.
		if g.Unified {
			g.CarveOut, g.CarveOutUsed = *g.MemoryTotal, *g.MemoryUsed
			*g.MemoryUsed += maybe.Value(device.size("mem_info_gtt_used"))
			*g.MemoryTotal += maybe.Value(device.size("mem_info_gtt_total"))
		}
		g.MemoryFree = new(max(0, *g.MemoryTotal-*g.MemoryUsed))
	}
	if a.kfdFile == "" {
		return
	}
	for _, pid := range a.kfd.pids() {
		bytes := maybe.Value(a.kfd.sub(strconv.Itoa(pid)).size(a.kfdFile))
		if bytes > 0 {
			// KFD calls an APU's memory VRAM wherever it lies.
			process := sample.GPUProcess{PID: pid, Bytes: &bytes, CarveOutBytes: min(bytes, g.CarveOutUsed)}
			g.Processes = append(g.Processes, process)
		}
	}
}

func (a *amd) readSensors(g *sample.GPU, _ []*client, now time.Time) {
	device, hwmon := a.card.device, a.card.hwmon
	g.BusyPercent, g.BusPercent = device.figure("gpu_busy_percent", 1), device.figure("mem_busy_percent", 1)
	g.PowerWatts = firstFigure(hwmon, 1e6, "power1_average", "power1_input")
	g.PowerLimitWatts = hwmon.figure("power1_cap", 1e6)
	g.PowerWithCPU = g.Unified && g.PowerWatts != nil
	g.TemperatureC = firstFigure(hwmon, 1e3, "temp1_input", "temp2_input")

	before := a.metrics
	if now.Sub(a.metricsAt) > staleAfter {
		before = nil
	}
	a.metrics, a.metricsAt = device.bytes("gpu_metrics"), now
	g.Throttled = a.metrics.throttled(before)
}

// firstFigure reads the first of these files that has one.
func firstFigure(f folder, unit float64, names ...string) *float64 {
	for _, name := range names {
		v := f.figure(name, unit)
		if v != nil {
			return v
		}
	}
	return nil
}

// gpuMetrics is one of the gpu_metrics tables of the kernel's kgd_pp_interface.h.
type gpuMetrics []byte

// version has format 1 for cards, and 2 or 3 for APUs.
func (m gpuMetrics) version() (format, content byte) {
	if len(m) < 4 {
		return 0, 0
	}
	return m[2], m[3]
}

func (m gpuMetrics) ofAPU() bool {
	format, _ := m.version()
	return format >= 2
}

// field is zero if the table is too short for it, or if the firmware leaves it all ones.
func (m gpuMetrics) field(offset, size int) uint64 {
	if len(m) < offset+size {
		return 0
	}
	var padded [8]byte
	copy(padded[:], m[offset:offset+size])
	v := binary.LittleEndian.Uint64(padded[:])
	if v == math.MaxUint64>>(64-8*size) {
		return 0
	}
	return v
}

// Bits of indep_throttle_status, from the kernel's amdgpu_smu.h.
const (
	amdCPUCurrent = 1 << 21
	amdCPUHeat    = 1 << 33
	amdHotspot    = 1 << 36
	amdPowerBits  = (1<<32 - 1) &^ amdCPUCurrent
	amdHeatBits   = (1<<56 - 1<<32) &^ amdCPUHeat
)

// throttled says why the clocks are held down. The newest tables count the time
// under each limit, and so need the table before.
func (m gpuMetrics) throttled(before gpuMetrics) string {
	var heat, power bool
	switch format, content := m.version(); {
	case format == 1 && content == 3:
		const hotspotC, status = 6, 112
		bits := m.field(status, 8)
		// RDNA 3 and 4 set this bit at any temperature. Their limit is 110 °C.
		if m.field(hotspotC, 2) < 105 {
			bits &^= amdHotspot
		}
		heat, power = bits&amdHeatBits != 0, bits&amdPowerBits != 0
	case format == 2 && content >= 2:
		const status = 120
		bits := m.field(status, 8)
		heat, power = bits&amdHeatBits != 0, bits&amdPowerBits != 0
	case format == 3 && content == 0 && len(before) == len(m):
		const prochot, sustained, fast, slow, gfxHeat, socHeat = 228, 232, 236, 240, 248, 252
		rose := func(offset int) bool { return m.field(offset, 4) > before.field(offset, 4) }
		heat = cmp.Or(rose(prochot), rose(gfxHeat), rose(socHeat))
		power = cmp.Or(rose(sustained), rose(fast), rose(slow))
	}
	switch {
	case heat:
		return sample.ThrottledByHeat
	case power:
		return sample.ThrottledByPower
	}
	return ""
}
