// Package gpu reads a machine's GPUs: NVIDIA's through NVML or nvidia-smi, AMD's
// through sysfs, and Apple's from a table. A figure that a driver does not give is nil.
package gpu

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"sync"

	"llmtop/internal/probe/ram"
	"llmtop/internal/sample"
)

// Reader reads GPUs again and again.
type Reader struct {
	// root holds /sys and /proc.
	root    string
	library string
	// processor is named on a Mac, whose GPU is part of it.
	processor string

	mu sync.Mutex
	// nvidia is nil until the first call has chosen a way.
	nvidia func(context.Context) ([]sample.GPU, error)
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
		r.processor = ram.Processor()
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
			return append(readAMD(r.root, pids), appleGPU(r.processor, runtime.NumCPU())...), nil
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
	return gpus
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

func (r *Reader) readNVIDIA(ctx context.Context) ([]sample.GPU, error) {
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
	return r.nvidia(ctx)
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
