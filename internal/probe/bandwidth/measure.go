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

// admit refuses a GPU that cannot or should not be measured, and returns the name to save it under.
func admit(index int, gpus sample.GPUs) (string, error) {
	at := slices.IndexFunc(gpus.Devices, func(g sample.GPU) bool { return g.Index == index })
	switch {
	case at >= 0:
	case gpus.Problem != "":
		return "", errors.New(gpus.Problem)
	case len(gpus.Devices) > 0:
		return "", fmt.Errorf("there is no such GPU: the last is %d", gpus.Devices[len(gpus.Devices)-1].Index)
	default:
		return "", nil
	}
	switch g := gpus.Devices[at]; {
	case g.Maker != sample.NVIDIA:
		return "", fmt.Errorf("only NVIDIA GPUs can be measured, not %s: pass its figure with --bandwidth", g.Name)
	case g.Partitioned:
		return "", errors.New("it is cut into MIG slices, each with a bandwidth of its own: pass your slice's with --bandwidth")
	case g.MemoryFree != nil && *g.MemoryFree < contextMiB*mib:
		return "", fmt.Errorf("its memory is too full to measure safely (%d MiB are free, %d are needed): %s", *g.MemoryFree/mib, contextMiB, makeRoom)
	default:
		return g.Device, nil
	}
}

func measure(ctx context.Context, j job, gpus sample.GPUs, r Request, progress func(Progress)) (sample.Bandwidth, error) {
	s := saved{Device: sample.CPUDevice}
	if j.GPU != nil {
		var err error
		if s.Device, err = admit(*j.GPU, gpus); err != nil {
			return sample.Bandwidth{}, err
		}
		if strings.HasPrefix(s.Device, "GPU-") {
			j.UUID = s.Device
		}
	}
	err := supervise(ctx, j, r.Timeout, func(m message) {
		s.Device = cmp.Or(s.Device, m.UUID)
		if m.Device != nil && m.Device.Name != nil {
			s.Name = *m.Device.Name
		}
		// The best median read at the largest size.
		if p := m.Pass; p != nil && p.Test == testRead && cmp.Or(cmp.Compare(p.Bytes, s.Bytes), cmp.Compare(p.GBs, s.GBs)) > 0 {
			s.Bytes, s.GBs = p.Bytes, p.GBs
		}
		if m.Progress != (Progress{}) {
			progress(m.Progress)
		}
	})
	if err != nil {
		return sample.Bandwidth{}, err
	}
	if j.GPU != nil && s.Bytes < shortMiB*mib {
		progress(Progress{Note: fmt.Sprintf("a read of only %d MiB comes out low: for the full figure, measure with the default sizes on an empty GPU", s.Bytes/mib)})
	}
	if r.Disturbed {
		earlier, _ := Saved() // what cannot be read is replaced
		if i := slices.IndexFunc(earlier, func(b sample.Bandwidth) bool { return b.Device == s.Device && b.GBs > s.GBs }); i >= 0 {
			progress(Progress{Note: fmt.Sprintf("%.1f GB/s beside a busy server is less than the saved figure, which stays", s.GBs)})
			return earlier[i], nil
		}
	}
	s.At = time.Now().UTC().Truncate(time.Second)
	if err := s.write(); err != nil {
		return s.figure(), fmt.Errorf("measured, but not saved: %w", err)
	}
	return s.figure(), nil
}
