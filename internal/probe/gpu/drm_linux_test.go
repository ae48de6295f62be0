package gpu

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/test/lab"
)

const (
	cardFolder = "sys/class/drm/card1/"
	deviceDir  = cardFolder + "device/"
	hwmon      = deviceDir + "hwmon/hwmon2/"
)

func pciCard(driver, id, revision, slot string, more ...string) []string {
	return append([]string{
		deviceDir + "uevent", "DRIVER=" + driver + "\nPCI_ID=" + id + "\nPCI_SLOT_NAME=" + slot,
		deviceDir + "revision", revision, deviceDir + "drm/renderD128/dev", "226:128",
		"sys/class/drm/card1-DP-1/device/uevent", "DRIVER=" + driver,
	}, more...)
}

// opener is a process with the card open as its descriptor 3.
func opener(pid int, name, fdinfo string) []string {
	proc := fmt.Sprintf("proc/%d/", pid)
	return []string{proc + "comm", name, proc + "fd/0", "->/dev/null", proc + "fd/3", "->/dev/dri/renderD128", proc + "fdinfo/3", fdinfo}
}

func radeon(more ...string) []string {
	const info = "drm-client-id:\t5\ndrm-memory-vram:\t2 KiB\ndrm-memory-gtt: \t1 KiB"
	return slices.Concat(pciCard("amdgpu", "1002:744C", "0xc8", "0000:03:00.0",
		deviceDir+"mem_info_vram_total", "9000", deviceDir+"mem_info_vram_used", "4000",
		deviceDir+"mem_info_gtt_total", "7000", deviceDir+"mem_info_gtt_used", "100", deviceDir+"gpu_busy_percent", "88",
		"proc/8/fd/4", "->/dev/dri/renderD128", "proc/8/fdinfo/4", info,
		"proc/8/fd/5", "->/dev/dri/renderD129", "proc/8/fdinfo/5", "drm-client-id:\t6\ndrm-memory-vram:\t7 KiB",
	), opener(8, "llama-server", info), more)
}

const xtx = `"name": "AMD Radeon RX 7900 XTX", "maker": "amd", "driver": "amdgpu", "device": "amd-744cc8-0000:03:00.0",
	"pci": "0000:03:00.0", "render_node": 128, "datasheet_gbs": 960`

func TestAMDCard(t *testing.T) {
	const kfd = "sys/class/kfd/kfd/"
	r := machine(t, radeon(deviceDir+"mem_busy_percent", "61", deviceDir+"gpu_metrics", "x\x00\x01\x03",
		hwmon+"power1_average", "303000000", hwmon+"power1_cap", "339000000", hwmon+"temp1_input", "64000\n\x00\x00",
		kfd+"topology/nodes/0/properties", "drm_render_minor 0", kfd+"topology/nodes/0/gpu_id", "0",
		kfd+"topology/nodes/1/properties", "drm_render_minor 128", kfd+"topology/nodes/1/gpu_id", "555",
		kfd+"proc/7/vram_555", "1500", "proc/7/comm", "python3", kfd+"proc/9/vram_555", "0")...)
	r.write(opener(20, "gnome-shell", "drm-client-id: 9\ndrm-resident-vram: 400\ndrm-total-vram: 900")...)
	expect(t, r.after(0, 8), `{"devices": [{`+xtx+`,
		"busy_percent": 88, "bus_percent": 61, "memory_used": 4000, "memory_free": 5000, "memory_total": 9000,
		"power_watts": 303, "power_limit_watts": 339, "temperature_c": 64, "processes": [
			{"pid": 7, "name": "python3", "bytes": 1500}, {"pid": 8, "name": "llama-server", "bytes": 2048},
			{"pid": 20, "name": "gnome-shell", "bytes": 400, "graphics": true}]}]}`)
}

func TestAPUHoldsAModelInVRAMAndGTT(t *testing.T) {
	r := machine(t, radeon(deviceDir+"gpu_metrics", "x\x00\x03\x00", hwmon+"power1_input", "9000000")...)
	expect(t, r.after(0, 8), `{"devices": [{`+xtx+`, "unified": true, "busy_percent": 88, "power_watts": 9, "power_with_cpu": true,
		"memory_used": 4100, "memory_free": 11900, "memory_total": 16000, "carve_out": 9000, "carve_out_used": 4000,
		"processes": [{"pid": 8, "name": "llama-server", "bytes": 3072, "carve_out_bytes": 2048}]}]}`)
}

func TestImpossibleReadingIsNone(t *testing.T) {
	r := machine(t, radeon(deviceDir+"mem_busy_percent", "65535", hwmon+"temp1_input", "511000", deviceDir+"mem_info_vram_used", "9001")...)
	if g := r.after(0).Devices[0]; g.BusPercent != nil || g.TemperatureC != nil || g.MemoryUsed != nil || *g.BusyPercent != 88 {
		t.Errorf("%+v", g)
	}
}

// metrics is a table of that version, with 32-bit values at some offsets.
func metrics(format, content byte, values map[int]uint32) gpuMetrics {
	table := make([]byte, 264)
	table[2], table[3] = format, content
	for offset, v := range values {
		binary.LittleEndian.PutUint32(table[offset:], v)
	}
	return table
}

func TestAMDThrottling(t *testing.T) {
	type at = map[int]uint32
	for name, c := range map[string]struct {
		before, now gpuMetrics
		want        string
	}{
		"a card at its power limit":       {now: metrics(1, 3, at{112: 1}), want: "power"},
		"a hotspot bit at 41 °C":          {now: metrics(1, 3, at{6: 41, 116: 1 << 4})},
		"a hotspot bit at 110 °C":         {now: metrics(1, 3, at{6: 110, 112: 1, 116: 1 << 4}), want: "thermal"},
		"hot memory":                      {now: metrics(1, 3, at{116: 1 << 2}), want: "thermal"},
		"a field that is not filled in":   {now: metrics(1, 3, at{112: 1<<32 - 1, 116: 1<<32 - 1})},
		"an APU's hot CPU cores":          {now: metrics(2, 2, at{124: 1 << 1})},
		"an APU at its sustained limit":   {now: metrics(2, 4, at{120: 1 << 4}), want: "power"},
		"time under a limit, long ago":    {before: metrics(3, 0, at{232: 9, 248: 9}), now: metrics(3, 0, at{232: 9, 248: 9})},
		"time under a limit, first table": {now: metrics(3, 0, at{248: 9})},
		"time under the thermal limit":    {before: metrics(3, 0, at{248: 9}), now: metrics(3, 0, at{248: 10}), want: "thermal"},
		"a table that is cut off":         {now: metrics(1, 3, at{112: 1})[:115]},
	} {
		if got := c.now.throttled(c.before); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

// regionsReply has a region of RAM, and one of the card's own memory.
func regionsReply(headerBytes int, size, part uint64) []byte {
	reply := make([]byte, headerBytes+2*88)
	ram, local := reply[headerBytes:], reply[headerBytes+88:]
	binary.NativeEndian.PutUint64(ram[8:], 64<<30)
	binary.NativeEndian.PutUint16(local, 1)
	binary.NativeEndian.PutUint64(local[8:], size)
	binary.NativeEndian.PutUint64(local[16:], part)
	return reply
}

func (r *rig) answerRegions(reply []byte) {
	r.others.source.(*drm).regions = func(_, node string) []byte {
		if node != r.root.path("dev/dri/renderD128") {
			return nil
		}
		return reply
	}
}

func TestXeCard(t *testing.T) {
	const gt = deviceDir + "tile0/gt0/"
	fdinfo := func(busy, total int) string {
		return fmt.Sprintf("drm-client-id: 3\ndrm-total-gtt: 5 MiB\ndrm-resident-vram0: 2 KiB\ndrm-cycles-bcs: %d\ndrm-total-cycles-bcs: %[2]d\n"+
			"drm-cycles-ccs: %d\ndrm-total-cycles-ccs: %[2]d", total, total, busy)
	}
	r := machine(t, pciCard("xe", "8086:E20B", "0x00", "0000:0b:00.0",
		hwmon+"energy1_input", "0", hwmon+"energy2_input", "5000000", hwmon+"power2_max", "190000000", hwmon+"temp2_input", "46000",
		gt+"freq0/throttle/status", "1", gt+"freq0/throttle/reason_pl2", "1", gt+"gtidle/idle_residency_ms", "700")...)
	r.write(opener(8, "llama-server", fdinfo(100, 1000))...)
	r.answerRegions(regionsReply(8, 12000, 3000))
	if g := r.after(0, 8).Devices[0]; g.PowerWatts != nil || g.BusyPercent != nil {
		t.Errorf("a rate from one reading: %+v", g)
	}
	r.write(hwmon+"energy2_input", "305000000", "proc/8/fdinfo/3", fdinfo(850, 2000))
	expect(t, r.after(2*time.Second, 8), `{"devices": [{"name": "Intel Arc B580", "maker": "intel", "driver": "xe",
		"device": "intel-e20b00-0000:0b:00.0", "pci": "0000:0b:00.0", "render_node": 128, "datasheet_gbs": 456, "busy_percent": 75,
		"memory_used": 3000, "memory_free": 9000, "memory_total": 12000, "power_watts": 150, "power_limit_watts": 190,
		"temperature_c": 46, "throttled": "power", "processes": [{"pid": 8, "name": "llama-server", "bytes": 2048}]}]}`)
}

func TestI915Card(t *testing.T) {
	const gt = cardFolder + "gt/gt0/"
	r := machine(t, pciCard("i915", "8086:56A5", "0x05", "0000:0b:00.0",
		hwmon+"energy1_input", "1000000", hwmon+"power1_max", "0", hwmon+"temp1_input", "55000",
		gt+"throttle_reason_status", "1", gt+"throttle_reason_prochot", "1", gt+"rc6_residency_ms", "700")...)
	r.answerRegions(regionsReply(16, 6000, 1000))
	r.after(0)
	r.write(hwmon+"energy1_input", "41000000", gt+"rc6_residency_ms", "1200")
	expect(t, r.after(2*time.Second), `{"devices": [{"name": "Intel Arc A380", "maker": "intel", "driver": "i915",
		"device": "intel-56a505-0000:0b:00.0", "pci": "0000:0b:00.0", "render_node": 128, "datasheet_gbs": 186,
		"busy_percent": 75, "busy_is_awake": true, "memory_used": 5000, "memory_free": 1000, "memory_total": 6000,
		"power_watts": 20, "temperature_c": 55, "throttled": "thermal"}]}`)

	r.write(opener(8, "ollama", "drm-client-id: 3\ndrm-engine-render: 1000000000 ns\ndrm-total-local0: 1 KiB")...)
	r.after(time.Second, 8)
	r.write("proc/8/fdinfo/3", "drm-client-id: 3\ndrm-engine-render: 1500000000 ns\ndrm-total-local0: 1 KiB")
	if g := r.after(2*time.Second, 8).Devices[0]; maybe.Value(g.BusyPercent) != 25 || g.BusyIsAwake || *g.Processes[0].Bytes != 1024 {
		t.Errorf("with a client: %+v", g)
	}
}

func TestIntelMemoryThatIsKeptBackIsUnknown(t *testing.T) {
	for driver, reply := range map[string][]byte{"xe": regionsReply(8, 6000, 0), "i915": regionsReply(16, 6000, 6000)} {
		r := machine(t, pciCard(driver, "8086:56A5", "0x05", "0000:0b:00.0")...)
		r.answerRegions(reply)
		for range 2 {
			if g := r.after(time.Second).Devices[0]; g.MemoryUsed != nil || g.MemoryFree != nil || maybe.Value(g.MemoryTotal) != 6000 {
				t.Errorf("%s: %+v", driver, g)
			}
		}
	}
}

// A card that runs no model is asleep just when one asks whether a model would fit on it.
func TestSleepingIntelCardIsAskedOnceForItsMemory(t *testing.T) {
	r := machine(t, pciCard("xe", "8086:E2FF", "0x00", "0000:0b:00.0",
		deviceDir+"power/control", "auto", deviceDir+"power/runtime_status", "suspended")...)
	for _, total := range []uint64{6000, 9000} {
		r.answerRegions(regionsReply(8, total, 100))
		g := r.after(time.Second).Devices[0]
		if maybe.Value(g.MemoryTotal) != 6000 || !g.ForModels() || !g.Resting {
			t.Errorf("%+v", g)
		}
	}
}

func TestIoctlNumbersHoldTheirArgumentsSizes(t *testing.T) {
	size := func(request uintptr) uintptr { return request >> 16 & 0x3fff }
	if size(xeDeviceQuery) != unsafe.Sizeof(xeQuery{}) || size(i915QueryItems) != unsafe.Sizeof(i915Query{}) || unsafe.Sizeof(i915Item{}) != 24 {
		t.Error("a structure differs from the kernel's")
	}
	if reply := queryRegions("xe", os.DevNull); reply != nil {
		t.Errorf("a device that is no GPU gave %v", reply)
	}
}

func TestIntegratedIntelGPUSharesRAM(t *testing.T) {
	r := machine(t, pciCard("i915", "8086:A780", "0x04", "0000:00:02.0")...)
	r.write(opener(8, "llama-server", "drm-client-id: 3\ndrm-resident-system0: 3 MiB")...)
	g := r.after(0, 8).Devices[0]
	if !g.Unified || g.ForModels() || g.InRAM(g.Processes[0]) != 3<<20 {
		t.Errorf("%+v", g)
	}
}

func TestEveryCardIsListedAndNamed(t *testing.T) {
	lists := []string{
		"usr/share/libdrm/amdgpu.ids", "# List\n1.0.0\n15BF,\t00,\tAMD Radeon 740M\n15BF,\tDD,\tAMD Radeon 780M Graphics",
		"usr/share/misc/pci.ids", "# List\n1002  AMD\n\t150e  Strix [Radeon 880M / 890M]\n\t\t1002 164e  Board\n\t164e  Raphael\n" +
			"10de  NVIDIA\n\t1b80  GP104 [GeForce GTX 1080]\n8086  Intel\n\t164f  Other",
	}
	platform := func(driver string) []string {
		return []string{deviceDir + "uevent", "DRIVER=" + driver, deviceDir + "drm/renderD128/dev", ""}
	}
	for _, c := range []struct {
		files []string
		want  string
	}{
		{pciCard("amdgpu", "1002:15BF", "0xdd", "0000:64:00.0"), "AMD Radeon 780M Graphics"},
		{pciCard("amdgpu", "1002:150E", "0xc4", "0000:64:00.0"), "AMD Radeon 880M / 890M"},
		{pciCard("amdgpu", "1002:164E", "0xc4", "0000:64:00.0"), "AMD Raphael"},
		{pciCard("amdgpu", "1002:164F", "0xc4", "0000:64:00.0"), "AMD GPU 1002:164F"},
		{pciCard("amdgpu", "1002:740F", "0x02", "0000:64:00.0", deviceDir+"product_name", "AMD Instinct\x1b MI210"), "AMD Instinct MI210"},
		{pciCard("nouveau", "10DE:1B80", "0xa1", "0000:01:00.0"), "NVIDIA GeForce GTX 1080"},
		{pciCard("nvidia", "10DE:1B80", "0xa1", "0000:01:00.0"), "NVIDIA GeForce GTX 1080"},
		{platform("asahi"), "asahi GPU"},
		{[]string{"dev/dxg", ""}, "GPU through WSL"},
		{platform("vgem"), ""},
		{[]string{deviceDir + "uevent", "DRIVER=ast\nPCI_ID=1A03:2000"}, ""},
	} {
		var names []string
		for _, g := range machine(t, append(c.files, lists...)...).after(0).Devices {
			names = append(names, g.Name)
		}
		if got := strings.Join(names, ""); got != text.Clean(c.want) {
			t.Errorf("%q, want %q", got, c.want)
		}
	}
}

func TestOtherProgramsAreFoundAndForgotten(t *testing.T) {
	r := machine(t, radeon()...)
	r.after(0)
	r.write("proc/30/fd/0", "->/dev/null")
	r.after(findNewEvery)
	r.write("proc/30/fd/3", "->/dev/dri/card1", "proc/30/fdinfo/3", "drm-client-id: 9\ndrm-resident-vram: 400")
	if got := r.after(findNewEvery).Devices[0].Processes; len(got) != 2 {
		t.Errorf("after one opened the card: %+v", got)
	}
	lab.Check(t, os.RemoveAll(r.root.path("proc/30")))
	if got := r.after(refreshOthersEvery).Devices[0].Processes; len(got) != 1 {
		t.Errorf("after it ended: %+v", got)
	}
}

// sleepyCard is an idle card with no display, which powers down once it has gone unread for 5 s.
type sleepyCard struct {
	*rig
	lastRead time.Time
	// heldAwake is set where another program keeps it from powering down.
	heldAwake bool
}

func newSleepyCard(t *testing.T) *sleepyCard {
	r := machine(t, radeon(deviceDir+"gpu_busy_percent", "0", deviceDir+"power/control", "auto", deviceDir+"power/runtime_status", "active")...)
	return &sleepyCard{rig: r, lastRead: r.clock}
}

// readsIn counts in how many of that many seconds its sensors are read.
func (c *sleepyCard) readsIn(seconds int, pids ...int) (reads int) {
	for range seconds {
		if !c.heldAwake && c.clock.Sub(c.lastRead) == 5*time.Second {
			c.write(deviceDir+"power/runtime_status", "suspended")
		}
		if c.after(time.Second, pids...).Devices[0].BusyPercent != nil {
			reads++
			c.lastRead = c.clock
		}
	}
	return reads
}

func TestIdleCardGetsToSleep(t *testing.T) {
	c := newSleepyCard(t)
	// The server has only opened it.
	if reads := c.readsIn(120, 8); reads != 10 || c.root.text(deviceDir+"power/runtime_status") != "suspended" {
		t.Errorf("read for %d s", reads)
	}
	if g := c.Read(t.Context(), nil).Devices[0]; !g.Resting || g.BusyPercent != nil || g.MemoryUsed == nil {
		t.Errorf("one reading of a sleeping card: %+v", g)
	}
	c.write(deviceDir+"power/runtime_status", "active", "proc/8/fdinfo/3", "drm-client-id: 5\ndrm-memory-vram: 900 MiB",
		"proc/8/fdinfo/4", "")
	c.heldAwake = true
	if reads := c.readsIn(120, 8); reads != 120 {
		t.Errorf("with a model on it, read for %d s of 120", reads)
	}
}

func TestCardThatStaysAwakeAnywayIsReadMostOfTheTime(t *testing.T) {
	c := newSleepyCard(t)
	c.heldAwake = true
	if reads := c.readsIn(1000); reads < 850 {
		t.Errorf("read for %d s of 1000", reads)
	}
}

func TestCardWithADisplayIsAlwaysRead(t *testing.T) {
	c := newSleepyCard(t)
	c.write(deviceDir+"drm/card1/card1-DP-1/enabled", "enabled")
	if reads := c.readsIn(60); reads != 60 {
		t.Errorf("read for %d s of 60", reads)
	}
}

// A round on a desktop: 300 processes with 30 descriptors each, of which 20 have the card open.
func BenchmarkWatchADesktop(b *testing.B) {
	r := machine(b, radeon()...)
	for pid := 100; pid < 400; pid++ {
		if pid < 120 {
			r.write(opener(pid, "firefox", fmt.Sprintf("drm-client-id: %d\ndrm-resident-vram: 9 MiB", pid))...)
		}
		for fd := 10; fd < 40; fd++ {
			r.write(fmt.Sprintf("proc/%d/fd/%d", pid, fd), "->/dev/null")
		}
	}
	for b.Loop() {
		r.after(1250*time.Millisecond, 8)
	}
}
