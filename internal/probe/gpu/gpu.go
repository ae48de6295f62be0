// Package gpu reads a machine's GPUs: NVIDIA's through NVML or nvidia-smi, AMD's
// through sysfs, and Apple's from a table. A figure that a driver does not give is nil.
package gpu

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"llmtop/internal/crash"
	"llmtop/internal/probe/ram"
	"llmtop/internal/sample"
)

// Reader reads GPUs again and again.
type Reader struct {
	// root holds /sys and /proc.
	root    string
	library string
	// apple is a Mac's GPU, of which nothing is read again.
	apple []sample.GPU

	mu sync.Mutex
	// nvidia is nil until the first call has chosen a way.
	nvidia func(context.Context) ([]sample.GPU, error)
	// refusal is the NVIDIA driver's last answer, if that had no GPU. It stands until retryAt.
	refusal error
	retryAt time.Time
	// calls are those to each maker's driver that have yet to return.
	calls [2]chan answer
	// listed is the most NVIDIA GPUs seen, so that others keep their index.
	listed int
}

type answer struct {
	devices []sample.GPU
	err     error
}

// NewReader loads no driver yet.
func NewReader() *Reader {
	r := &Reader{root: "/", library: "libnvidia-ml.so.1"}
	if runtime.GOOS == "darwin" {
		if memory, err := mem.VirtualMemory(); err == nil {
			r.apple = appleGPU(ram.Processor(), runtime.NumCPU(), memory.Total)
		}
	}
	return r
}

// Read returns by the time that ctx ends. A driver that hangs is left to do so,
// and is not asked again until it has answered. Only AMD's driver needs to be
// told the processes whose memory is of interest.
func (r *Reader) Read(ctx context.Context, pids []int) sample.GPUs {
	r.mu.Lock()
	defer r.mu.Unlock()
	sources := [2]struct {
		maker string
		read  func() ([]sample.GPU, error)
	}{
		{"NVIDIA", func() ([]sample.GPU, error) { return r.readNVIDIA(ctx) }},
		{"AMD", func() ([]sample.GPU, error) {
			return append(readAMD(r.root, pids), r.apple...), nil
		}},
	}
	for i, source := range sources {
		if len(r.calls[i]) > 0 { // a late answer is out of date
			<-r.calls[i]
			r.calls[i] = nil
		}
		if r.calls[i] == nil {
			call := make(chan answer, 1)
			r.calls[i] = call
			go func() {
				defer crash.Guard()
				devices, err := source.read()
				call <- answer{devices, err}
			}()
		}
	}
	var gpus sample.GPUs
	for i, source := range sources {
		a, answered := await(ctx, r.calls[i])
		if answered {
			r.calls[i] = nil
		}
		if errors.Is(a.err, context.DeadlineExceeded) {
			a.err = errors.New("the " + source.maker + " driver does not answer")
		}
		if a.err != nil {
			gpus.Problem = sample.Clean(a.err.Error())
		}
		gpus.Devices = append(gpus.Devices, a.devices...)
	}
	r.number(gpus.Devices)
	for i := range gpus.Devices {
		dropImpossible(&gpus.Devices[i])
	}
	return gpus
}

// dropImpossible is for drivers that give all ones, or the like, in place of a failure.
func dropImpossible(g *sample.GPU) {
	atMost := func(v *float64, limit float64) *float64 {
		if v == nil || *v > limit {
			return nil
		}
		return v
	}
	g.BusyPercent, g.BusPercent = atMost(g.BusyPercent, 100), atMost(g.BusPercent, 100)
	g.PowerWatts, g.TemperatureC = atMost(g.PowerWatts, 10000), atMost(g.TemperatureC, 200)
	if total := g.MemoryTotal; total != nil {
		beyond := func(v *int64) bool { return v != nil && (*v < 0 || *v > *total) }
		if *total <= 0 || beyond(g.MemoryUsed) || beyond(g.MemoryFree) {
			g.MemoryUsed, g.MemoryFree, g.MemoryTotal = nil, nil, nil
		}
	}
}

// await takes an answer that is there even if ctx has ended.
func await(ctx context.Context, call <-chan answer) (answer, bool) {
	select {
	case a := <-call:
		return a, true
	case <-ctx.Done():
		if len(call) > 0 {
			return <-call, true
		}
		return answer{err: ctx.Err()}, false
	}
}

// number puts other makers' devices after NVIDIA's.
func (r *Reader) number(devices []sample.GPU) {
	others := 0
	for i := range devices {
		if d := &devices[i]; d.Maker == sample.NVIDIA {
			r.listed = max(r.listed, d.Index+1)
		} else {
			d.Index = r.listed + others
			others++
		}
	}
}

// retryAfter spares a driver that refuses: each try can run nvidia-modprobe, and
// add lines to the kernel's log.
const retryAfter = 30 * time.Second

func (r *Reader) readNVIDIA(ctx context.Context) ([]sample.GPU, error) {
	if time.Now().Before(r.retryAt) {
		return nil, r.refusal
	}
	if r.nvidia == nil {
		r.nvidia = func(context.Context) ([]sample.GPU, error) { return nil, nil }
		if n := loadNVML(r.library); n != nil {
			r.nvidia = func(context.Context) ([]sample.GPU, error) { return n.read() }
		} else if path, err := exec.LookPath("nvidia-smi"); err == nil {
			r.nvidia = func(ctx context.Context) ([]sample.GPU, error) {
				// It may take longer than one Read waits, as it can have to wake the driver.
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), smiPatience)
				defer cancel()
				return readSMI(ctx, path)
			}
		}
	}
	gpus, err := r.nvidia(ctx)
	if len(gpus) == 0 && err != nil {
		r.refusal, r.retryAt = err, time.Now().Add(retryAfter)
	}
	return gpus, err
}

// throttled names the gravest of NVIDIA's reasons for holding clocks down. Idling
// and clocks that the user set are none.
func throttled(reasons uint64) string {
	const powerCap, slowdown, softThermal, hardThermal, powerBrake = 0x4, 0x8, 0x20, 0x40, 0x80
	switch {
	case reasons&(softThermal|hardThermal) != 0:
		return "thermal"
	case reasons&(slowdown|powerBrake) != 0:
		return "hardware"
	case reasons&powerCap != 0:
		return "power"
	}
	return ""
}
