package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/cuda"
	"llmtop/internal/maybe"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
)

// Request says what to measure.
type Request struct {
	Options
	// GPUs are by nvidia-smi's index. With none, RAM is measured.
	GPUs []int `json:"gpus,omitempty"`
	// Any leaves the choice: every NVIDIA GPU, or RAM on a machine with none.
	Any bool `json:"any,omitempty"`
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

const (
	// contextMiB must be free before a CUDA context is made, which can take over 500.
	contextMiB = 768
	makeRoom   = "unload a model and measure again, or pass --bandwidth"
	// shortMiB is the size under which starting and ending take a notable part of a run.
	shortMiB = 512
	// From this load on, a GPU is taken to be at work. A desktop alone gives less.
	busyPercent = 50
)

// Measure measures each device in turn and saves its figure. A device that fails
// does not stop the others, so a result can come with an error.
func Measure(ctx context.Context, r Request, progress func(Progress)) (Result, error) {
	r.Iters, r.Timeout = cmp.Or(r.Iters, DefaultIters), cmp.Or(r.Timeout, DefaultTimeout)
	jobs := []job{{Options: r.Options}}
	var gpus sample.GPUs
	if r.Any || len(r.GPUs) > 0 {
		limited, cancel := context.WithTimeout(ctx, r.Timeout)
		gpus = gpu.NewReader().Read(limited, nil)
		hung := limited.Err() != nil
		cancel()
		if hung {
			return Result{}, cmp.Or(ctx.Err(), errors.New(gpus.Problem))
		}
		if indexes := choose(r, gpus); len(indexes) > 0 {
			jobs = nil
			for _, index := range indexes {
				jobs = append(jobs, job{Options: r.Options, GPU: &index})
			}
		} else {
			progress(Progress{Note: "no NVIDIA driver is installed, so RAM is measured"})
		}
	}
	var result Result
	var summaries []string
	var failures error
	for _, j := range jobs {
		figure, err := measure(ctx, j, gpus, r, progress)
		if figure.GBs > 0 {
			result.Figures = append(result.Figures, figure)
			summaries = append(summaries, fmt.Sprintf("%s reads at %.1f GB/s", j, figure.GBs))
		}
		if err != nil {
			if err = fmt.Errorf("%s: %w", j, err); failures != nil {
				err = fmt.Errorf("%w; %w", failures, err)
			}
			failures = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	result.Summary = strings.Join(summaries, "; ")
	return result, failures
}

func choose(r Request, gpus sample.GPUs) []int {
	if !r.Any {
		return r.GPUs
	}
	var indexes []int
	for _, g := range gpus.Devices {
		if g.Maker == sample.NVIDIA {
			indexes = append(indexes, g.Index)
		}
	}
	if len(indexes) == 0 && (gpus.Problem != "" || cuda.Installed()) {
		return []int{0} // the driver will say what is wrong, or has a GPU that only CUDA lists
	}
	return indexes
}

// admit refuses a GPU that cannot or should not be measured, and returns its reading, if there is one.
func admit(index int, gpus sample.GPUs) (g sample.GPU, err error) {
	at := slices.IndexFunc(gpus.Devices, func(g sample.GPU) bool { return g.Index == index })
	switch {
	case at >= 0:
	case gpus.Problem != "":
		return g, errors.New(gpus.Problem + "; --device cpu measures RAM")
	case len(gpus.Devices) > 0:
		return g, fmt.Errorf("there is no such GPU: the last is %d", gpus.Devices[len(gpus.Devices)-1].Index)
	default:
		return g, nil
	}
	switch g = gpus.Devices[at]; {
	case g.Maker != sample.NVIDIA:
		return g, fmt.Errorf("only NVIDIA GPUs can be measured, not %s: pass its figure with --bandwidth", g.Name)
	case g.Partitioned:
		return g, errors.New("it is cut into MIG slices, each with a bandwidth of its own: pass your slice's with --bandwidth")
	case g.MemoryFree != nil && *g.MemoryFree < contextMiB*mib:
		return g, fmt.Errorf("its memory is too full to measure safely (%d MiB are free, %d are needed): %s", *g.MemoryFree/mib, contextMiB, makeRoom)
	default:
		return g, nil
	}
}

func measure(ctx context.Context, j job, gpus sample.GPUs, r Request, progress func(Progress)) (sample.Bandwidth, error) {
	s := saved{Device: sample.CPUDevice}
	if j.GPU != nil {
		g, err := admit(*j.GPU, gpus)
		if err != nil {
			return sample.Bandwidth{}, err
		}
		if s.Device, s.Busy = g.Device, g.BusyPercent != nil && *g.BusyPercent >= busyPercent; strings.HasPrefix(s.Device, "GPU-") {
			j.UUID = s.Device
		}
	}
	var device DeviceLine
	readsDone := false
	failure := supervise(ctx, j, r.Timeout, func(m message) {
		s.Device, readsDone = cmp.Or(s.Device, m.UUID), readsDone || m.ReadsDone
		if m.Device != nil {
			device, s.Name = *m.Device, maybe.Value(m.Device.Name)
		}
		// The best median read at the largest size.
		if p := m.Pass; p != nil && p.Test == testRead && cmp.Or(cmp.Compare(p.Bytes, s.Bytes), cmp.Compare(p.GBs, s.GBs)) > 0 {
			if s.Bytes, s.GBs = p.Bytes, p.GBs; j.GPU == nil {
				s.Busy = m.Crowded
			}
		}
		if m.Progress != (Progress{}) {
			progress(m.Progress)
		}
	})
	if failure != nil && (!readsDone || ctx.Err() != nil) {
		return sample.Bandwidth{}, failure
	}
	// Only a cache beats the data sheet on a short read; overclocked memory does on a long one too.
	if device.TheoreticalGBs != nil && s.GBs > *device.TheoreticalGBs && s.Bytes < 8**device.L2Bytes {
		return sample.Bandwidth{}, fmt.Errorf("%.0f GB/s is over its data sheet, so a read of %d MiB came partly from its cache: measure with the default sizes on an empty GPU", s.GBs, s.Bytes/mib)
	}
	figure, err := keep(s, r.Disturbed, func(note string) { progress(Progress{Note: note}) })
	if failure != nil && err == nil {
		err = fmt.Errorf("its reads were measured and count, but a later test failed: %w", failure)
	}
	return figure, err
}

// keep saves a figure, unless the one before is better evidence. It returns the one that stands.
func keep(s saved, disturbed bool, note func(string)) (sample.Bandwidth, error) {
	short := s.Bytes < shortMiB*mib
	if earlier, err := s.earlier(); err == nil { // what cannot be read is replaced
		switch {
		case (disturbed || s.Busy) && earlier.GBs > s.GBs:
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
