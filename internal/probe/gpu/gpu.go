// Package gpu reads a machine's GPUs: NVIDIA's through NVML or nvidia-smi, Apple's
// from a table, and all others through the kernel's DRM files. A figure that a
// driver does not give is nil.
package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"llmtop/internal/background"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// source is one way to read GPUs. It is never asked twice at once.
type source interface {
	// read gives the devices that answer, and why others do not.
	read(ctx context.Context, q query) ([]sample.GPU, error)
}

// query is what one reading asks of a source.
type query struct {
	now time.Time
	// watched are the PIDs of the servers' processes, in order.
	watched []int
	// mayRest lets a GPU that none of them uses go unread, so that it can power down.
	mayRest bool
}

// searchEvery is how often new cards and newly installed drivers are looked for.
// It also spares a driver that refuses: each try can run nvidia-modprobe, and add
// lines to the kernel's log.
const searchEvery = 30 * time.Second

// Reader reads GPUs again and again.
type Reader struct {
	// root holds /sys, /proc and /dev.
	root folder
	now  func() time.Time

	mu             sync.Mutex
	nvidia, others caller
	// listed is the most GPUs seen of NVIDIA's driver, so that others keep their index.
	listed int
	// names has the program of each PID in the last reading.
	names map[int]string
}

// NewReader loads no driver yet.
func NewReader() *Reader { return newReader("/", "libnvidia-ml.so.1") }

func newReader(root folder, nvmlLibrary string) *Reader {
	return &Reader{
		root: root, now: time.Now,
		nvidia: caller{name: "NVIDIA", source: &nvidia{root: root, library: nvmlLibrary}},
		others: caller{name: "GPU", source: systemSource(root)},
	}
}

// Read reads all GPUs, for one who needs them once. It returns by the time that
// ctx ends. A driver that hangs is left to do so, and is not asked again until it
// has answered. The memory of these processes is looked up with more care than others'.
func (r *Reader) Read(ctx context.Context, pids []int) sample.GPUs {
	return r.read(ctx, pids, false)
}

// Watch is Read for one who asks again and again. Reading keeps a GPU awake, so one
// that could power down is left to rest while none of these processes uses it.
func (r *Reader) Watch(ctx context.Context, pids []int) sample.GPUs {
	return r.read(ctx, pids, true)
}

func (r *Reader) read(ctx context.Context, pids []int, mayRest bool) sample.GPUs {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := query{now: r.now(), watched: slices.Sorted(slices.Values(pids)), mayRest: mayRest}
	r.nvidia.ask(ctx, q)
	r.others.ask(ctx, q)
	first, second := r.nvidia.await(ctx), r.others.await(ctx)

	// These show NVIDIA's GPUs too, with no figures. They count where its library is missing.
	if len(first.devices) > 0 || first.err != nil {
		second.devices = slices.DeleteFunc(second.devices, func(g sample.GPU) bool {
			return g.UsesCUDA() || g.Driver == sample.WSLDriver
		})
	}
	for _, g := range first.devices {
		r.listed = max(r.listed, g.Index+1)
	}
	for i := range second.devices {
		second.devices[i].Index = r.listed + i
	}

	gpus := sample.GPUs{Devices: slices.Concat(first.devices, second.devices)}
	for i := range gpus.Devices {
		dropImpossible(&gpus.Devices[i])
	}
	r.nameProcesses(gpus.Devices)
	err := errors.Join(first.err, second.err)
	if err != nil {
		gpus.Problem = text.Clean(err.Error())
	}
	return gpus
}

func (r *Reader) nameProcesses(devices []sample.GPU) {
	names := map[int]string{}
	for _, g := range devices {
		for i, p := range g.Processes {
			name, known := r.names[p.PID]
			if !known {
				name = text.Clean(r.root.process(p.PID).text("comm"))
			}
			names[p.PID], g.Processes[i].Name = name, name
		}
	}
	r.names = names
}

// dropImpossible is for drivers that give all ones, or the like, in place of a failure.
func dropImpossible(g *sample.GPU) {
	g.BusyPercent, g.BusPercent = atMost(g.BusyPercent, 100), atMost(g.BusPercent, 100)
	g.PowerWatts, g.PowerLimitWatts = atMost(g.PowerWatts, 10000), atMost(g.PowerLimitWatts, 10000)
	g.TemperatureC = atMost(g.TemperatureC, 200)
	if g.PowerLimitWatts != nil && *g.PowerLimitWatts == 0 { // a limit that is switched off
		g.PowerLimitWatts = nil
	}
	if g.MemoryTotal == nil {
		return
	}
	total := *g.MemoryTotal
	beyond := func(v *int64) bool { return maybe.Value(v) < 0 || maybe.Value(v) > total }
	if total <= 0 || beyond(g.MemoryUsed) || beyond(g.MemoryFree) {
		g.MemoryUsed, g.MemoryFree, g.MemoryTotal = nil, nil, nil
	}
}

func atMost(v *float64, limit float64) *float64 {
	if v == nil || *v > limit {
		return nil
	}
	return v
}

// caller asks a source on a goroutine of its own, as a driver can hang.
type caller struct {
	name   string
	source source
	// call is the last one.
	call *background.Job[answer]
}

type answer struct {
	devices []sample.GPU
	err     error
}

func (c *caller) ask(ctx context.Context, q query) {
	if c.call.Running() {
		return
	}
	// A late answer to the last call is out of date, and is dropped with it.
	c.call = background.Start(func() answer {
		devices, err := c.source.read(ctx, q)
		return answer{devices, err}
	})
}

// await takes an answer that is there even if ctx has ended.
func (c *caller) await(ctx context.Context) answer {
	a, answered := c.call.Wait(ctx)
	if !answered {
		a.err = ctx.Err()
	}
	if errors.Is(a.err, context.DeadlineExceeded) {
		a.err = fmt.Errorf("the %s driver does not answer", c.name)
	}
	return a
}
