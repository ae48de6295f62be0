//go:build linux && !static

package gpu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"llmtop/test/lab"
	"llmtop/test/standin"
)

func standIn(t *testing.T, files []string, settings ...string) *rig {
	library := standin.Library(t, standin.NVML)
	r := machine(t, files...)
	r.nvidia.source.(*nvidia).library = library
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		t.Setenv("STANDIN_"+key, value)
	}
	return r
}

const known = `"name": "NVIDIA Stand-in 0", "maker": "nvidia", "device": "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae00", "power_watts": 350.5, "power_limit_watts": 700, "temperature_c": 71`

func TestNVML(t *testing.T) {
	const memory = `"memory_used": 83886080000, "memory_free": 1048576000, "memory_total": 85520809984`
	for settings, want := range map[string]string{
		"COMPUTE=0:7:2\t1:8:3\t0:9:-1 GRAPHICS=0:7:2\t0:10:1 THROTTLE=thermal": memory + `, "busy_percent": 97, "bus_percent": 81, "throttled": "thermal", "datasheet_gbs": 3352.32,
			"processes": [{"pid": 7, "bytes": 2097152}, {"pid": 9}, {"pid": 10, "bytes": 1048576, "graphics": true}]`,
		"UNIFIED=1 THROTTLE=power": `"unified": true, "busy_percent": 97, "throttled": "power"`,
		"MIG=1 THROTTLE=hardware":  memory + `, "partitioned": true, "throttled": "hardware"`,
		"nvmlDeviceGetMemoryInfo_v2=13 nvmlDeviceGetUtilizationRates=3 nvmlDeviceGetMemoryBusWidth=3": `"memory_used": 84472233984, "memory_free": 1048576000, "memory_total": 85520809984`,
	} {
		t.Run(settings, func(t *testing.T) {
			r := standIn(t, nil, strings.Split(settings+" FREE_MIB=1000", " ")...)
			expect(t, r.Read(t.Context(), nil), `{"devices": [{`+known+`, `+want+`}]}`)
		})
	}
}

func TestManyProcesses(t *testing.T) {
	var list []string
	for pid := range 100 {
		list = append(list, fmt.Sprintf("0:%d:1", pid+1))
	}
	if got := standIn(t, nil, "COMPUTE="+strings.Join(list, " ")).Read(t.Context(), nil).Devices[0].Processes; len(got) != 100 || got[99].PID != 100 {
		t.Errorf("%d processes", len(got))
	}
}

func TestLostGPUCostsOnlyItself(t *testing.T) {
	got := standIn(t, nil, "GPUS=3", "LOST_GPU=1").Read(t.Context(), nil)
	if len(got.Devices) != 2 || got.Devices[1].Index != 2 || !strings.Contains(got.Problem, "GPU 1: an NVIDIA GPU has fallen off the bus") {
		t.Errorf("%+v", got)
	}
}

func TestDriverThatLoadsLater(t *testing.T) {
	r := standIn(t, nil, "nvmlInit_v2=9")
	expect(t, r.Read(t.Context(), nil), `{"problem": "the NVIDIA driver is installed but not loaded"}`)
	t.Setenv("STANDIN_nvmlInit_v2", "0")
	if got := r.Read(t.Context(), nil); len(got.Devices) != 0 {
		t.Error("a driver that refused was asked again at once")
	}
	r.clock = r.clock.Add(searchEvery)
	if got := r.Read(t.Context(), nil); len(got.Devices) != 1 {
		t.Errorf("%+v", got)
	}
}

func TestHungDriverCostsOnlyItsReading(t *testing.T) {
	hang := filepath.Join(t.TempDir(), "hang")
	r := standIn(t, radeon(), "nvmlDeviceGetPowerUsage="+hang)
	r.Read(t.Context(), nil)
	lab.Check(t, os.WriteFile(hang, nil, 0o600))
	lab.Until(t, "the AMD card alone, at its index", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		got := r.Read(ctx, nil)
		return got.Problem == "the NVIDIA driver does not answer" && len(got.Devices) == 1 && got.Devices[0].Index == 1
	})
	lab.Check(t, os.Remove(hang))
	if got := r.Read(t.Context(), nil); got.Problem != "" || len(got.Devices) != 2 {
		t.Errorf("after the hang: %+v", got)
	}
}

func TestEarly535DriverListsProcessesRightly(t *testing.T) {
	got := standIn(t, nil, "EARLY_535=1", "COMPUTE=0:7:2 0:8:3").Read(t.Context(), nil).Devices[0].Processes
	if len(got) != 2 || got[1].PID != 8 || *got[1].Bytes != 3<<20 {
		t.Errorf("%+v", got)
	}
}

func TestWithheldGPUIsAProblemOnlyIfThereIsNoOther(t *testing.T) {
	r := standIn(t, nil, "GPUS=2", "WITHHELD_GPU=0")
	if got := r.Read(t.Context(), nil); len(got.Devices) != 1 || got.Problem != "" {
		t.Errorf("%+v", got)
	}
	t.Setenv("STANDIN_GPUS", "1")
	if got := r.Read(t.Context(), nil); !strings.Contains(got.Problem, "no permission") {
		t.Errorf("%+v", got)
	}
}

const laptopGPU = "sys/bus/pci/drivers/nvidia/0000:01:00.0/"

func TestIdleLaptopGPUIsLetGoAndTakenUpAgain(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	r := standIn(t, []string{laptopGPU + "power/control", "auto", laptopGPU + "power/runtime_status", "active"}, "BUSY=0", "LOG="+log)
	if r.after(0).Devices[0].Resting {
		t.Fatal("it was never read")
	}
	g := r.after(readFor).Devices[0]
	calls, _ := os.ReadFile(log)
	if !g.Resting || g.Name != "NVIDIA Stand-in 0" || g.DatasheetGBs == nil || g.PowerWatts != nil || string(calls) != "shutdown 1\n" {
		t.Fatalf("%+v after %q", g, calls)
	}
	r.write(laptopGPU+"power/runtime_status", "suspended")
	if !r.after(time.Hour, 7).Devices[0].Resting {
		t.Fatal("it was woken")
	}
	r.write(laptopGPU+"power/runtime_status", "active")
	t.Setenv("STANDIN_COMPUTE", "0:7:900")
	for range 3 {
		if g := r.after(readFor-time.Second, 7).Devices[0]; g.Resting || len(g.Processes) != 1 {
			t.Fatalf("with a server on it: %+v", g)
		}
	}
}

func TestGPUThatCannotPowerDownIsAlwaysRead(t *testing.T) {
	for name, file := range map[string][]string{
		"not allowed":   {laptopGPU + "power/control", "on"},
		"not supported": {"proc/driver/nvidia/gpus/0000:01:00.0/power", "Runtime D3 status:          Disabled by default"},
		"a display":     {laptopGPU + "drm/card1/card1-DP-1/enabled", "enabled"},
	} {
		t.Run(name, func(t *testing.T) {
			r := standIn(t, append([]string{laptopGPU + "power/control", "auto"}, file...), "BUSY=0")
			r.after(0)
			if r.after(2 * readFor).Devices[0].Resting {
				t.Error("it rests")
			}
		})
	}
}

func TestNVIDIACardIsListedOnce(t *testing.T) {
	files := pciCard("nvidia", "10DE:2684", "0xa1", "0000:01:00.0")
	for _, more := range [][]string{files, {"dev/dxg", ""}} {
		t.Run(more[0], func(t *testing.T) {
			if got := standIn(t, more).after(0).Devices; len(got) != 1 || got[0].Name != "NVIDIA Stand-in 0" {
				t.Errorf("%+v", got)
			}
		})
	}
}
