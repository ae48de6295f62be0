package bandwidth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"llmtop/cuda"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	// contextMiB must be free before a GPU is opened. A CUDA context can take over 500.
	contextMiB = 768
	makeRoom   = "unload a model and measure again, or pass --bandwidth"
	// From this load on, a GPU is taken to be at work. A desktop alone gives less.
	busyPercent = 50
)

// choose gives the indexes of the GPUs to measure.
func choose(r Request, gpus sample.GPUs) []int {
	if !r.Any {
		return r.GPUs
	}
	var indexes []int
	for _, g := range gpus.Devices {
		// A GPU that is split by MIG cannot be measured. It is chosen anyway, so that the user learns why.
		useful := g.Measurable() && g.ForModels()
		if g.UsesCUDA() || useful {
			indexes = append(indexes, g.Index)
		}
	}
	if len(indexes) > 0 {
		return indexes
	}
	if gpus.Problem != "" || onlyCUDAKnows(gpus) {
		return []int{0} // the driver will say what is wrong, or has a GPU that only CUDA lists
	}
	return nil
}

func onlyCUDAKnows(gpus sample.GPUs) bool { return len(gpus.Devices) == 0 && cuda.Installed() }

// whyRAM is the note for a run that was left the choice, and measured no GPU.
func whyRAM(gpus sample.GPUs) string {
	for _, g := range gpus.Devices {
		if g.Measurable() && !g.ForModels() {
			return fmt.Sprintf("RAM is measured; if your models run on %s, pass --device %d", g.Name, g.Index)
		}
	}
	return "no GPU can be measured here, so RAM is"
}

// plan makes the job for a GPU and the start of its record, or refuses a GPU that
// cannot or should not be measured.
func plan(index int, gpus sample.GPUs, r Request) (job, saved, error) {
	j := job{Options: r.Options, GPU: &index, API: r.API}
	at := slices.IndexFunc(gpus.Devices, func(g sample.GPU) bool { return g.Index == index })
	if at < 0 {
		return j, saved{}, whyMissing(gpus)
	}
	g := &gpus.Devices[at]
	// NVIDIA's driver then lists nothing, and another maker's GPU has taken its index.
	if r.Any && gpus.Problem != "" && !g.ForModels() {
		return j, saved{}, whyMissing(gpus)
	}
	j.API = cmp.Or(r.API, Vulkan)
	if g.UsesCUDA() {
		j.API = cmp.Or(r.API, CUDA)
	}
	j.Identity.PCI, j.Identity.RenderNode = g.PCI, g.RenderNode
	if strings.HasPrefix(g.Device, "GPU-") {
		j.Identity.UUID = g.Device
	}
	j.FreeBytes, j.CarveOutFree, j.DatasheetGBs = g.MostFree(), max(0, g.CarveOut-g.CarveOutUsed), g.DatasheetGBs
	busy := maybe.Value(g.BusyPercent) >= busyPercent
	return j, saved{Device: g.Device, Busy: busy}, refusal(g, j, r.ModelLoaded)
}

// whyMissing is nil where no GPU is listed at all: CUDA may still find one.
func whyMissing(gpus sample.GPUs) error {
	switch {
	case gpus.Problem != "":
		return errors.New(gpus.Problem + "; --device cpu measures RAM")
	case len(gpus.Devices) > 0:
		return fmt.Errorf("there is no such GPU: the last is %d", gpus.Devices[len(gpus.Devices)-1].Index)
	}
	return nil
}

func refusal(g *sample.GPU, j job, modelLoaded bool) error {
	const leastModel = 256 * mib
	modelSeen := slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return maybe.Value(p.Bytes) >= leastModel })
	// Intel's drivers keep back from Vulkan too how much is free, and would page a model out to make room.
	fullnessUnknown := g.Maker == sample.Intel && !g.Unified && g.MemoryUsed == nil && modelLoaded && !modelSeen
	switch {
	case g.Partitioned:
		return errors.New("it is cut into MIG slices, each with a bandwidth of its own: pass your slice's with --bandwidth")
	case !g.Measurable():
		return fmt.Errorf("%s cannot be measured: pass its figure with --bandwidth", g.Name)
	case j.API == CUDA && !g.UsesCUDA():
		return fmt.Errorf("%s has no CUDA: leave out --api", g.Name)
	case fullnessUnknown:
		return errors.New("only root can see whether another user's model fills its memory: " + makeRoom)
	case j.FreeBytes != nil && *j.FreeBytes < contextMiB*mib:
		return fmt.Errorf("its memory is too full to measure safely (%d MiB are free, %d are needed): %s", *j.FreeBytes/mib, contextMiB, makeRoom)
	}
	return nil
}
