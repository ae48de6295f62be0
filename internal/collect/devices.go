package collect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/background"
	"llmtop/internal/probe"
	"llmtop/internal/probe/bandwidth"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
)

const (
	// A round waits this long for a driver or a file; a slower answer counts in the next.
	deviceWait  = 20 * time.Millisecond
	gpuPatience = 3 * time.Second
	// Where there is no GPU, one is looked for this often.
	gpuSearchEvery = 30 * time.Second
)

// DeviceConfig says how to read GPUs and bandwidths.
type DeviceConfig struct {
	// GBs is the user's figure for the bandwidth; zero for none.
	GBs float64
}

// devices reads the GPUs and the saved bandwidths.
type devices struct {
	reader           *gpu.Reader
	askedAt          time.Time
	savedAt          time.Time
	reading, loading background.Single
	// answered is set once a read has ended, and present while there is something to tell of GPUs.
	answered, present atomic.Bool

	mu sync.Mutex
	// models has each server's, by its key.
	models map[string][]sample.Model
}

// readDevices runs once a round, on the round's goroutine, where each server's location may be read.
func (c *Collector) readDevices(ctx context.Context, servers []*server) {
	d := &c.devices
	if d.reader == nil {
		d.reader = gpu.NewReader()
		if c.config.Devices.GBs > 0 {
			c.Emit(sample.Sample{Bandwidth: &sample.Bandwidth{GBs: c.config.Devices.GBs, Source: sample.FromFlag}})
		}
	}
	d.loading.Run(deviceWait, func() {
		if changed := bandwidth.Changed(); !changed.Equal(d.savedAt) {
			d.savedAt = changed
			figures, _ := bandwidth.Saved() // doctor tells of a file that cannot be read
			c.emitFigures(figures)
		}
	})
	d.forget(servers)
	switch since := time.Since(d.askedAt); {
	case d.reading.Running():
		if since > time.Second && !d.answered.Swap(true) {
			d.present.Store(true)
			c.Emit(sample.Sample{GPUs: &sample.GPUs{Problem: "the GPU driver does not answer"}})
		}
	case d.present.Load() || since > gpuSearchEvery:
		c.readGPUs(ctx, d.owners(servers))
	}
}

func (c *Collector) readGPUs(ctx context.Context, owners map[int]owner) {
	d := &c.devices
	d.askedAt = time.Now()
	d.reading.Run(deviceWait, func() {
		limited, cancel := context.WithTimeout(ctx, gpuPatience)
		defer cancel()
		gpus := d.reader.Watch(limited, slices.Collect(maps.Keys(owners)))
		d.answered.Store(true)
		for i := range gpus.Devices {
			nameOwners(&gpus.Devices[i], owners)
		}
		present := len(gpus.Devices) > 0 || gpus.Problem != ""
		wasPresent := d.present.Swap(present)
		worthTelling := present || wasPresent
		if worthTelling && ctx.Err() == nil {
			c.Emit(sample.Sample{GPUs: &gpus})
		}
	})
}

// nameOwners ties a GPU's processes to the watched servers.
func nameOwners(g *sample.GPU, owners map[int]owner) {
	for i := range g.Processes {
		p := &g.Processes[i]
		by, owned := owners[p.PID]
		p.Server, p.Model = by.server, by.model
		if !owned {
			_, seen := probe.CPUTime(p.PID)
			p.Hidden = !seen
		}
	}
	for _, pid := range g.ClosedPIDs {
		server := owners[pid].server
		listed := slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return p.Server == server })
		if !listed && !slices.Contains(g.ClosedServers, server) {
			g.ClosedServers = append(g.ClosedServers, server)
		}
	}
}

// owner is the server that a process belongs to, and the model that it runs.
type owner struct{ server, model string }

func (d *devices) owners(servers []*server) map[int]owner {
	d.mu.Lock()
	defer d.mu.Unlock()
	owners := map[int]owner{}
	for _, s := range servers {
		for _, pid := range s.location.PIDs {
			owners[pid] = owner{server: s.key}
		}
		models := d.models[s.key]
		for _, m := range slices.Backward(models) { // of two that share a runner, the first has it
			if worker := s.location.WorkerFor(m, models); worker != nil {
				owners[worker.PID] = owner{s.key, m.Name}
			}
		}
	}
	return owners
}

func (d *devices) remember(server string, models []sample.Model) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.models == nil {
		d.models = map[string][]sample.Model{}
	}
	d.models[server] = models
}

func (d *devices) anyModel() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, models := range d.models {
		if len(models) > 0 {
			return true
		}
	}
	return false
}

func (d *devices) forget(servers []*server) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.models) > len(servers) {
		maps.DeleteFunc(d.models, func(key string, _ []sample.Model) bool {
			return !slices.ContainsFunc(servers, func(s *server) bool { return s.key == key })
		})
	}
}

func (c *Collector) emitFigures(figures []sample.Bandwidth) {
	for _, figure := range figures {
		c.Emit(sample.Sample{Bandwidth: &figure})
	}
}

// Measure measures the bandwidth of these GPUs, or with none of RAM, and puts it to use.
func (c *Collector) Measure(ctx context.Context, gpus []int) (summary string, err error) {
	var caveat string
	request := bandwidth.Request{GPUs: gpus, Options: bandwidth.Options{Brief: true}, ModelLoaded: c.devices.anyModel()}
	result, err := bandwidth.Measure(ctx, request, func(p bandwidth.Progress) {
		if p.Note != "" {
			caveat = "; " + p.Note
		}
	})
	c.emitFigures(result.Figures)
	if result.Summary == "" {
		return "", err
	}
	return result.Summary + caveat, err
}

// Host is the name in its samples.
func (c *Collector) Host() string { return c.config.Host }
