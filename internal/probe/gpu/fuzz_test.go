//go:build linux

package gpu

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"llmtop/internal/sample"
)

func wantSane(t *testing.T, g sample.GPU) {
	text, err := json.Marshal(g)
	negative := func(v *int64) bool { return v != nil && *v < 0 }
	percent := func(v *float64) bool { return v == nil || (*v >= 0 && *v <= 100) }
	sane := err == nil && g.Index >= 0 && !strings.ContainsFunc(g.Name+g.Device, unicode.IsControl) &&
		percent(g.BusyPercent) && percent(g.BusPercent) && !negative(g.MemoryUsed) && !negative(g.MemoryFree) &&
		(g.MemoryUsed == nil || g.MemoryTotal == nil || *g.MemoryUsed <= *g.MemoryTotal)
	for _, p := range g.Processes {
		sane = sane && p.PID >= 0 && !negative(p.Bytes)
	}
	if !sane {
		t.Errorf("%s, %v", text, err)
	}
}

func FuzzNvidiaSMI(f *testing.F) {
	f.Add("0, GPU-a, 97, 81, 2, 3, 6, 350.50, 71, 0x0000000000000004, [N/A], 450, NVIDIA RTX, Ada\n", "GPU-a, 42, 1\n")
	f.Add("1, GPU-b, 5, 0, [N/A], [N/A], [N/A], [N/A], 40, 0x1, Enabled, [N/A], NVIDIA GB10\r\n", "GPU-b, 43, [N/A]")
	f.Add("-1, a, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, x\n2, a, 101, NaN, 9, -1, 1, Inf, 1e300, 1, 1, 1, \x1b[2J", "a, -4, 1e18")
	f.Fuzz(func(t *testing.T, devices, processes string) {
		gpus := parseDevices(devices)
		addProcesses(gpus, processes)
		for _, g := range gpus {
			dropImpossible(&g)
			wantSane(t, g)
		}
	})
}

func FuzzSysfs(f *testing.F) {
	f.Add("PCI_SLOT_NAME=0000:03:00.0", "4000", "x\x00\x01\x03", "drm_render_minor 128", "drm-client-id: 1\ndrm-memory-vram:\t2 KiB")
	f.Add("PCI_SLOT_NAME=\x1b[2J", "-5", "x\x00\x03", "drm_render_minor [", "drm-client-id: 1\ndrm-resident-gtt: 9007199254740992 MiB")
	f.Add("", "9223372036854775807", "x\x00\x02", "drm_render_minor 128", "drm-client-id: 1\ndrm-resident-vram: -1")
	f.Fuzz(func(t *testing.T, uevent, number, metrics, properties, fdinfo string) {
		const kfd = "sys/class/kfd/kfd/"
		// The space keeps a text from being taken for a link.
		files := radeon(deviceDir+"uevent", "DRIVER=amdgpu\n"+uevent, deviceDir+"product_name", " "+uevent, deviceDir+"gpu_metrics", "x"+strings.TrimPrefix(metrics, "x"),
			deviceDir+"drm/renderD128/dev", "", kfd+"topology/nodes/1/properties", " "+properties, kfd+"topology/nodes/1/gpu_id", "5", "proc/8/fdinfo/3", " "+fdinfo)
		for _, name := range []string{deviceDir + "mem_info_vram_used", deviceDir + "mem_busy_percent", deviceDir + "hwmon/hwmon0/power1_input", kfd + "proc/7/vram_5"} {
			files = append(files, name, " "+number)
		}
		got := machine(t, files...).Read(t.Context(), []int{8})
		if len(got.Devices) != 1 {
			t.Fatalf("%+v", got)
		}
		wantSane(t, got.Devices[0])
	})
}
