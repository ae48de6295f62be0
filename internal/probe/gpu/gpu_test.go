package gpu

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// machine reads a folder of files, given as name and text in turn, and has no NVML.
func machine(t *testing.T, files ...string) *Reader {
	root := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, files[i])
		lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(files[i+1], "->"); ok {
			lab.Check(t, os.Symlink(target, path))
		} else {
			lab.Check(t, os.WriteFile(path, []byte(files[i+1]+"\n"), 0o700))
		}
	}
	t.Setenv("PATH", filepath.Join(root, "bin"))
	return &Reader{root: root, library: filepath.Join(root, "none.so")}
}

func expect(t *testing.T, got sample.GPUs, want string) {
	t.Helper()
	var wanted sample.GPUs
	strict := json.NewDecoder(strings.NewReader(want))
	strict.DisallowUnknownFields()
	lab.Check(t, strict.Decode(&wanted))
	a, _ := json.Marshal(got)
	b, _ := json.Marshal(wanted)
	if string(a) != string(b) {
		t.Errorf("\n got %s\nwant %s", a, b)
	}
}

func TestNoGPUIsNoProblem(t *testing.T) {
	expect(t, machine(t, "sys/class/drm/card0/device/vendor", "0x8086").Read(t.Context(), nil), `{}`)
}

func TestNvidiaSMI(t *testing.T) {
	r := machine(t, "bin/nvidia-smi", `#!/bin/sh
case $1 in
--query-gpu=*)
	echo '0, GPU-a, 97, 81, 2, 3, 6, 350.50, 71, 0x0000000000000004, [N/A], NVIDIA RTX, Ada'
	echo '1, GPU-b, 5, 0, [N/A], [N/A], [N/A], [N/A], 40, 0x0000000000000001, [N/A], NVIDIA GB10'
	echo '2, GPU-c, [N/A], [N/A], [Insufficient Permissions], [N/A], [N/A], 60, 30, [Not Supported], Enabled, NVIDIA A100';;
*) echo 'GPU-a, 42, 1'; echo 'GPU-b, 43, [N/A]';;
esac`)
	expect(t, r.Read(t.Context(), nil), `{"devices": [
		{"index": 0, "name": "NVIDIA RTX, Ada", "maker": "nvidia", "device": "GPU-a", "busy_percent": 97, "bus_percent": 81, "memory_used": 2097152,
		 "memory_free": 3145728, "memory_total": 6291456, "power_watts": 350.5, "temperature_c": 71, "throttled": "power", "processes": [{"pid": 42, "bytes": 1048576}]},
		{"index": 1, "name": "NVIDIA GB10", "maker": "nvidia", "device": "GPU-b", "unified": true, "busy_percent": 5, "temperature_c": 40, "processes": [{"pid": 43}]},
		{"index": 2, "name": "NVIDIA A100", "maker": "nvidia", "device": "GPU-c", "partitioned": true, "power_watts": 60, "temperature_c": 30}]}`)
}

func TestNvidiaSMIComplaint(t *testing.T) {
	r := machine(t, "bin/nvidia-smi", "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'\necho 'NVML library version: 550.54'\nexit 18")
	expect(t, r.Read(t.Context(), nil), `{"problem": "nvidia-smi: Failed to initialize NVML: Driver/library version mismatch"}`)
}

const card = "sys/class/drm/card1/device/"

func radeon(more ...string) []string {
	return append([]string{
		card + "vendor", "0x1002", card + "uevent", "DRIVER=amdgpu\nPCI_ID=1002:744C\nPCI_SLOT_NAME=0000:03:00.0",
		card + "mem_info_vram_total", "9000", card + "mem_info_vram_used", "4000",
		card + "mem_info_gtt_total", "700", card + "mem_info_gtt_used", "100", card + "gpu_busy_percent", "88",
		"sys/class/drm/card1-DP-1/device/vendor", "0x1002",
		"proc/8/fd/3", "->/dev/dri/renderD128", "proc/8/fd/4", "->/dev/dri/renderD128", "proc/8/fd/5", "->/dev/dri/renderD129",
		"proc/8/fdinfo/3", "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t5\ndrm-memory-vram:\t2 KiB\ndrm-memory-gtt: \t1 KiB",
		"proc/8/fdinfo/4", "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t5\ndrm-memory-vram:\t2 KiB\ndrm-memory-gtt: \t1 KiB",
		"proc/8/fdinfo/5", "drm-pdev:\t0000:09:00.0\ndrm-client-id:\t6\ndrm-memory-vram:\t7 KiB",
	}, more...)
}

func TestAMDCard(t *testing.T) {
	r := machine(t, radeon(card+"product_name", "Radeon RX 7900 XTX", card+"mem_busy_percent", "61", card+"gpu_metrics", "x\x00\x01\x03",
		card+"hwmon/hwmon2/power1_average", "303000000", card+"hwmon/hwmon2/temp1_input", "64000", card+"drm/renderD128/dev", "226:128",
		"sys/class/kfd/kfd/topology/nodes/0/properties", "drm_render_minor 0", "sys/class/kfd/kfd/topology/nodes/0/gpu_id", "0",
		"sys/class/kfd/kfd/topology/nodes/1/properties", "drm_render_minor 128", "sys/class/kfd/kfd/topology/nodes/1/gpu_id", "555",
		"sys/class/kfd/kfd/proc/7/vram_555", "1500", "sys/class/kfd/kfd/proc/9/vram_555", "0")...)
	expect(t, r.Read(t.Context(), []int{7, 8}), `{"devices": [{"name": "Radeon RX 7900 XTX", "maker": "amd", "device": "amd-0000:03:00.0",
		"busy_percent": 88, "bus_percent": 61, "memory_used": 4000, "memory_free": 5000, "memory_total": 9000, "power_watts": 303, "temperature_c": 64,
		"processes": [{"pid": 7, "bytes": 1500}, {"pid": 8, "bytes": 2048}]}]}`)
}

func TestAPUHoldsAModelInVRAMAndGTT(t *testing.T) {
	r := machine(t, radeon(card+"gpu_metrics", "x\x00\x03\x00")...)
	expect(t, r.Read(t.Context(), []int{8}), `{"devices": [{"name": "AMD GPU 1002:744C", "maker": "amd", "device": "amd-0000:03:00.0", "unified": true,
		"busy_percent": 88, "memory_used": 4100, "memory_free": 5600, "memory_total": 9700, "processes": [{"pid": 8, "bytes": 3072}]}]}`)
}

func TestSleepingCardIsLeftAsleep(t *testing.T) {
	if got := machine(t, radeon(card+"power/runtime_status", "suspended")...).Read(t.Context(), nil); got.Devices[0].BusyPercent != nil {
		t.Error("its sensors were read")
	}
}

func TestImpossibleReadingIsNone(t *testing.T) {
	r := machine(t, radeon(card+"mem_busy_percent", "65535", card+"hwmon/hwmon2/temp1_input", "511000", card+"mem_info_vram_used", "9001")...)
	if g := r.Read(t.Context(), nil).Devices[0]; g.BusPercent != nil || g.TemperatureC != nil || g.MemoryUsed != nil || *g.BusyPercent != 88 {
		t.Errorf("%+v", g)
	}
}

func TestAppleChips(t *testing.T) {
	for _, c := range []struct {
		chip  string
		cores int
		gib   uint64
		want  float64
	}{{"M3 Max", 14, 96, 300}, {"M4 Pro", 14, 24, 273}, {"M4 Max", 14, 36, 410}, {"M4 Max", 16, 48, 546}, {"M5 Max", 18, 36, 460}, {"M5 Max", 18, 48, 614}} {
		if got := *appleGPU("Apple "+c.chip, c.cores, c.gib<<30)[0].DatasheetGBs; got != c.want {
			t.Errorf("%+v: %v GB/s", c, got)
		}
	}
	if appleGPU("Apple M99", 8, 8<<30)[0].DatasheetGBs != nil || appleGPU("Intel(R) Core(TM) i9", 8, 8<<30) != nil {
		t.Error("a figure for a chip that is not in the table")
	}
}
