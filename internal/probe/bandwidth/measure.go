package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
)

// Request says what to measure.
type Request struct {
	Options
	// GPUs are by their index. With none, RAM is measured.
	GPUs []int `json:"gpus,omitempty"`
	// Any leaves the choice: every GPU that models run on, or RAM on a machine with none.
	Any bool `json:"any,omitempty"`
	// API is empty for the one that suits each GPU.
	API API `json:"api,omitempty"`
	// ModelLoaded says that some server of this machine has a model in memory.
	ModelLoaded bool `json:"model_loaded,omitempty"`
	// Disturbed says that a server is at work, so that a higher figure from before is kept.
	Disturbed bool `json:"disturbed,omitempty"`
	// Timeout is how long a driver may be silent; DefaultTimeout if zero.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// DefaultTimeout allows for a driver that must first wake several GPUs.
const DefaultTimeout = 30 * time.Second

// Result is what was measured.
type Result struct {
	Figures []sample.Bandwidth `json:"figures,omitempty"`
	Summary string             `json:"summary,omitempty"`
}

// shortMiB is the size under which starting and ending take a notable part of a run.
const shortMiB = 512

// Measure measures each device in turn and saves its figure. A device that fails
// does not stop the others, so a result can come with an error.
func Measure(ctx context.Context, r Request, progress func(Progress)) (Result, error) {
	r.Iters, r.Timeout = cmp.Or(r.Iters, DefaultIters), cmp.Or(r.Timeout, DefaultTimeout)
	m := &run{request: r, progress: progress}
	if r.Any || len(r.GPUs) > 0 {
		limited, cancel := context.WithTimeout(ctx, r.Timeout)
		m.gpus = gpu.NewReader().Read(limited, nil)
		hung := limited.Err() != nil
		cancel()
		if hung {
			return Result{}, cmp.Or(ctx.Err(), errors.New(m.gpus.Problem))
		}
	}
	for _, index := range choose(r, m.gpus) {
		if ctx.Err() == nil {
			m.measureGPU(ctx, index)
		}
	}
	noGPU := len(m.result.Figures) == 0 && m.failures == nil
	if noGPU && ctx.Err() == nil {
		if r.Any {
			m.note(whyRAM(m.gpus))
		}
		j := job{Options: r.Options}
		figure, err := m.measure(ctx, j, saved{Device: sample.CPUDevice})
		m.record(j, figure, err)
	}
	return m.result, cmp.Or(m.failures, ctx.Err())
}

// run is one Request under way.
type run struct {
	request  Request
	gpus     sample.GPUs
	progress func(Progress)
	result   Result
	failures error
}

func (m *run) note(text string) { m.progress(Progress{Note: text}) }

func (m *run) measureGPU(ctx context.Context, index int) {
	j, s, err := plan(index, m.gpus, m.request)
	var figure sample.Bandwidth
	if err == nil {
		figure, err = m.measure(ctx, j, s)
	}
	// Servers that use ROCm or SYCL need no Vulkan, so a GPU that nobody named may lack it.
	chosenForUser := m.request.Any && m.request.API == ""
	if chosenForUser && lacksDriver(err) {
		m.note(fmt.Sprintf("%s is left out: %v", j, err))
		return
	}
	m.record(j, figure, err)
}

func (m *run) record(j job, figure sample.Bandwidth, err error) {
	if figure.GBs > 0 {
		if m.result.Summary != "" {
			m.result.Summary += "; "
		}
		m.result.Summary += fmt.Sprintf("%s reads at %.1f GB/s", j, figure.GBs)
		m.result.Figures = append(m.result.Figures, figure)
	}
	switch {
	case err == nil:
	case m.failures == nil:
		m.failures = fmt.Errorf("%s: %w", j, err)
	default:
		m.failures = fmt.Errorf("%w; %s: %w", m.failures, j, err)
	}
}

// measure runs a job, and fills in and saves s.
func (m *run) measure(ctx context.Context, j job, s saved) (sample.Bandwidth, error) {
	var device DeviceLine
	readsDone := false
	failure := supervise(ctx, j, m.request.Timeout, func(told message) {
		s.Device = cmp.Or(s.Device, told.UUID)
		readsDone = readsDone || told.ReadsDone
		if told.Device != nil {
			device, s.Name = *told.Device, maybe.Value(told.Device.Name)
		}
		if isBetterRead(told.Pass, s) {
			s.Bytes, s.GBs = told.Pass.Bytes, told.Pass.GBs
			if j.GPU == nil {
				s.Busy = told.Crowded
			}
		}
		if told.Progress != (Progress{}) {
			m.progress(told.Progress)
		}
	})
	figureStands := readsDone && ctx.Err() == nil
	if failure != nil && !figureStands {
		return sample.Bandwidth{}, failure
	}
	// Only a cache beats the data sheet on a short read; overclocked memory does on a long one too.
	short := s.Bytes < 8*maybe.Or(device.L2Bytes, assumedCacheBytes)
	if short && device.TheoreticalGBs != nil && s.GBs > *device.TheoreticalGBs {
		return sample.Bandwidth{}, fmt.Errorf("%.0f GB/s is over its data sheet, so a read of %d MiB came partly from its cache: "+
			"measure with the default sizes on an empty GPU", s.GBs, s.Bytes/mib)
	}
	figure, err := keep(s, m.request.Disturbed, m.note)
	if failure != nil && err == nil {
		err = fmt.Errorf("its reads were measured and count, but a later test failed: %w", failure)
	}
	return figure, err
}

// isBetterRead looks for the best median read at the largest size.
func isBetterRead(p *PassLine, best saved) bool {
	if p == nil || p.Test != testRead {
		return false
	}
	return cmp.Or(cmp.Compare(p.Bytes, best.Bytes), cmp.Compare(p.GBs, best.GBs)) > 0
}

// keep saves a figure, unless the earlier one is more trustworthy. It returns the figure that is now in force.
func keep(s saved, disturbed bool, note func(string)) (sample.Bandwidth, error) {
	short := s.Bytes < shortMiB*mib
	if earlier, err := s.earlier(); err == nil { // what cannot be read is replaced
		besideWork := disturbed || s.Busy
		switch {
		case besideWork && earlier.GBs > s.GBs:
			note(fmt.Sprintf("%.1f GB/s beside other work is less than the saved figure, which stays", s.GBs))
			return earlier.figure(), nil
		case short && earlier.Bytes > s.Bytes && !earlier.Busy:
			note(fmt.Sprintf("%.1f GB/s is from a shorter read than the saved figure, which stays", s.GBs))
			return earlier.figure(), nil
		}
		s.Busy = s.Busy && earlier.Busy // it is no worse than a quiet one
	}
	if short {
		note(fmt.Sprintf("a read of only %d MiB gives a rough figure: for a true one, measure with the default sizes and 2 GiB free", s.Bytes/mib))
	}
	if s.Busy {
		note("the machine was busy, so the figure is too low: measure again when it is quiet")
	}
	s.At = time.Now().UTC().Truncate(time.Second)
	if err := s.write(); err != nil {
		return s.figure(), fmt.Errorf("measured, but not saved: %w", err)
	}
	return s.figure(), nil
}
