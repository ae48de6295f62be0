package gpu

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// rig is a Reader on a folder of files, with no NVML and a clock of its own.
type rig struct {
	*Reader
	t     testing.TB
	clock time.Time
}

// machine takes files as name and text in turn. A text that starts with "->" makes a link.
func machine(t testing.TB, files ...string) *rig {
	root := folder(t.TempDir())
	r := &rig{Reader: newReader(root, root.path("none.so")), t: t, clock: time.Unix(1e9, 0)}
	r.now = func() time.Time { return r.clock }
	r.write(files...)
	t.Setenv("PATH", root.path("bin"))
	return r
}

func (r *rig) write(files ...string) {
	for pair := range slices.Chunk(files, 2) {
		path := r.root.path(pair[0])
		lab.Check(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
		target, isLink := strings.CutPrefix(pair[1], "->")
		if isLink {
			lab.Check(r.t, os.Symlink(target, path))
		} else {
			lab.Check(r.t, os.WriteFile(path, []byte(pair[1]+"\n"), 0o700))
		}
	}
}

// after lets time pass, and watches these processes.
func (r *rig) after(d time.Duration, pids ...int) sample.GPUs {
	r.clock = r.clock.Add(d)
	return r.Watch(r.t.Context(), pids)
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
	echo '0, GPU-a, 97, 81, 2, 3, 6, 350.50, 71, 0x0000000000000004, [N/A], 450.00, NVIDIA RTX, Ada'
	echo '1, GPU-b, 5, 0, [N/A], [N/A], [N/A], [N/A], 40, 0x0000000000000001, [N/A], [N/A], NVIDIA GB10'
	echo '2, GPU-c, [N/A], [N/A], [Insufficient Permissions], [N/A], [N/A], 60, 30, [Not Supported], Enabled, [N/A], NVIDIA A100';;
*) echo 'GPU-a, 42, 1'; echo 'GPU-b, 43, [N/A]';;
esac`)
	expect(t, r.Read(t.Context(), nil), `{"devices": [
		{"index": 0, "name": "NVIDIA RTX, Ada", "maker": "nvidia", "device": "GPU-a", "busy_percent": 97, "bus_percent": 81, "memory_used": 2097152,
		 "memory_free": 3145728, "memory_total": 6291456, "power_watts": 350.5, "power_limit_watts": 450, "temperature_c": 71, "throttled": "power", "processes": [{"pid": 42, "bytes": 1048576}]},
		{"index": 1, "name": "NVIDIA GB10", "maker": "nvidia", "device": "GPU-b", "unified": true, "datasheet_gbs": 273, "busy_percent": 5, "temperature_c": 40, "processes": [{"pid": 43}]},
		{"index": 2, "name": "NVIDIA A100", "maker": "nvidia", "device": "GPU-c", "partitioned": true, "power_watts": 60, "temperature_c": 30}]}`)
}

func TestNvidiaSMIComplaint(t *testing.T) {
	r := machine(t, "bin/nvidia-smi", "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'\necho 'NVML library version: 550.54'\nexit 18")
	expect(t, r.Read(t.Context(), nil), `{"problem": "nvidia-smi: Failed to initialize NVML: Driver/library version mismatch"}`)
}

func TestDriverInstalledLaterIsFound(t *testing.T) {
	r := machine(t)
	expect(t, r.after(0), `{}`)
	r.write("bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-a, 1, 1, 2, 3, 6, 1, 1, 0x0, [N/A], 1, NVIDIA RTX'")
	if got := r.after(searchEvery); len(got.Devices) != 1 {
		t.Errorf("%+v", got)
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
