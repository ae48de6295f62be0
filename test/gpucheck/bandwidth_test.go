//go:build linux

package gpucheck

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"llmtop/internal/probe/sysfile"
	"llmtop/test/lab"
)

func TestReadings(t *testing.T) {
	r := newRig(t)
	w := r.user(t).Watch(t, "--record", outPath(t, ".gz"), fmt.Sprint(lab.FreePort(t)))
	w.Next(t) // Intel's power and load take two readings
	w.Next(t)
	g := r.shown(t, w.Next(t))
	save(t, ".jsonl", w.Stop(t, os.Interrupt).Stdout)
	t.Logf("GPU %d is %s", g.Index, g.Name)
	if g.BusyPercent == nil || g.MemoryTotalBytes == nil || g.PowerWatts == nil || g.TemperatureC == nil {
		t.Errorf("its load, memory, power or temperature is not known: %+v", g)
	}
}

func TestReadAgainstTheDatasheet(t *testing.T) {
	r := newRig(t)
	best := r.mustMeasure(t, r.user(t), "read")
	if best.datasheetGBs == 0 {
		t.Skipf("it reads %.1f GB/s, and its data sheet is not known", best.gbs)
	}
	// The target is for CUDA on a card. Vulkan's is to equal CUDA, and shared RAM gives less to anyone.
	least := 0.93
	if !r.gpu.UsesCUDA() || r.gpu.Unified {
		least = 0.75
	}
	share := best.gbs / best.datasheetGBs
	judgeSpeed(t, share >= least && share <= 1, "it reads %.1f GB/s, %.1f%% of its data sheet's %.0f; the target is %.0f%% to 100%%",
		best.gbs, 100*share, best.datasheetGBs, 100*least)
}

func TestVulkanBesideCUDA(t *testing.T) {
	r := newRig(t)
	if !r.gpu.UsesCUDA() {
		t.Skip("it has no CUDA")
	}
	u := r.user(t)
	withVulkan, result := r.measure(t, u, "vulkan", "--api", "vulkan", largeRead())
	if strings.Contains(result.Stderr, "no Vulkan driver") {
		t.Skipf("%sIn a container, set NVIDIA_DRIVER_CAPABILITIES=all.", result.Stderr)
	}
	if result.Code != 0 {
		t.Fatalf("exit %d: %s", result.Code, result.Stderr)
	}
	withCUDA := r.mustMeasure(t, u, "cuda", largeRead())
	judgeSpeed(t, lab.Within(withVulkan.gbs, withCUDA.gbs, 0.03), "Vulkan reads %.1f GB/s and CUDA %.1f: %+.1f%%; the target is within 3%%",
		withVulkan.gbs, withCUDA.gbs, 100*(withVulkan.gbs/withCUDA.gbs-1))
}

func TestMeasuringWithOneGiBFree(t *testing.T) {
	r := newRig(t)
	empty := r.mustMeasure(t, r.user(t), "empty", largeRead())
	var server *lab.Server
	if hasLlama() {
		server = r.startLlama(t, denseModel(), "-ngl", "99")
		server.WaitReady(t)
	}
	tenant := r.startTenant(t, "fill", gib)
	r.pretend("FREE_MIB=1024")
	full := r.mustMeasure(t, r.user(t), "full")
	judgeSpeed(t, lab.Within(full.gbs, empty.gbs, 0.15), "a read of %d MiB gives %.1f GB/s, against %.1f on the empty GPU; the target is within 15%%",
		full.bytes/mib, full.gbs, empty.gbs)
	if !tenant.Running() {
		t.Error("the other program on the GPU ended")
	}
	if server != nil && server.Generate(t, lab.Request{Tokens: 5}).Wait(t) != 5 {
		t.Error("the server no longer answers")
	}
}

func TestFootprint(t *testing.T) {
	r := newRig(t)
	const targetMiB, warmUp, span = 25, 3 * time.Second, 10 * time.Second
	u := r.user(t)
	u.Binary = lab.PlainBinary(t)
	cmd := u.Command(t, fmt.Sprint(lab.FreePort(t)))
	cmd.SysProcAttr.Setpgid = false
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 120, Rows: 40})
	lab.Check(t, err)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		screen.Close()
	})
	go io.Copy(io.Discard, screen) //nolint:errcheck // it ends with the terminal

	pid := cmd.Process.Pid
	time.Sleep(warmUp)
	before := lab.CPUTime(t, pid)
	time.Sleep(span)
	corePercent := 100 * (lab.CPUTime(t, pid) - before).Seconds() / span.Seconds()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(t, err)
	save(t, ".txt", string(status))
	mapped, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if r.gpu.UsesCUDA() && !strings.Contains(string(mapped), "libnvidia-ml") {
		t.Error("NVML is not loaded")
	}
	peakKiB, _ := sysfile.Field(status, "VmHWM:")
	ownKiB, _ := sysfile.Field(status, "RssAnon:")
	judgeSpeed(t, peakKiB < targetMiB<<10, "the screen takes %.1f MiB at its peak, %.1f of them its own, and %.1f%% of a core; the target is %d MiB",
		float64(peakKiB)/1024, float64(ownKiB)/1024, corePercent, targetMiB)
}
