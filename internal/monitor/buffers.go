package monitor

import (
	"math"
	"slices"
	"strings"

	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// A log can list any number of loads and devices, so only this many are kept.
const keptLoads, keptDevices = 8, 32

// loggedLoad is the memory that one load took, as the server's log has it.
type loggedLoad struct {
	ram  loggedDevice
	gpus []loggedDevice
}

type loggedDevice struct {
	name                         string
	weights, kv, compute, output int64
}

// loggedLoads are a server's latest loads, oldest first.
type loggedLoads []loggedLoad

func (loads *loggedLoads) read(log *sample.Log) {
	for _, fact := range log.Facts {
		startMissed := fact.Buffer != nil && len(*loads) == 0
		if fact.Kind == sample.LogLoading || startMissed {
			kept := (*loads)[max(0, len(*loads)-keptLoads+1):]
			*loads = append(slices.Clone(kept), loggedLoad{})
		}
		if fact.Buffer != nil {
			(*loads)[len(*loads)-1].add(*fact.Buffer)
		}
	}
}

func (l *loggedLoad) add(b sample.Buffer) {
	d := l.device(b.Device)
	bytes := max(0, min(b.Bytes, 1<<50))
	switch b.Use {
	case sample.BufferWeights:
		d.weights += bytes
	case sample.BufferKV, sample.BufferState:
		d.kv += bytes
	case sample.BufferCompute: // trial runs print these too, so the last one holds
		d.compute = bytes
	case sample.BufferOutput:
		d.output = bytes
	}
}

// device takes a buffer's name, such as CUDA0, MTL0_Mapped, CPU_REPACK or CUDA_Host.
func (l *loggedLoad) device(buffer string) *loggedDevice {
	name, kind, _ := strings.Cut(buffer, "_")
	if kind == "Host" || name == "CPU" || name == "AMX" || name == "BLAS" {
		return &l.ram
	}
	i := slices.IndexFunc(l.gpus, func(d loggedDevice) bool { return d.name == name })
	if i < 0 && len(l.gpus) < keptDevices {
		l.gpus = append(l.gpus, loggedDevice{name: name})
	}
	if i < 0 {
		i = len(l.gpus) - 1
	}
	return &l.gpus[i]
}

// loadedGPUs leaves out those that only help with prompts.
func (l *loggedLoad) loadedGPUs() []loggedDevice {
	return slices.DeleteFunc(slices.Clone(l.gpus), func(d loggedDevice) bool { return d.weights == 0 })
}

// of finds a model's load. The log does not name the model, so on a server with several the cache's size must match too.
func (loads loggedLoads) of(inRAM *ceiling.Placement, context int64, several bool) *loggedLoad {
	for i, l := range slices.Backward(loads) {
		weights, kv := l.ram.weights, l.ram.kv
		for _, g := range l.gpus {
			weights += g.weights
			kv += g.kv
		}
		// Weights can be listed twice: as the mapped file, and as their copy.
		times := float64(weights) / inRAM.Model.StepWeights()
		complete := times >= 0.95 && kv > 0
		sameCache := math.Abs(inRAM.KV(&inRAM.RAM, context)-float64(kv)) <= 0.05*float64(kv)
		sameWeights := weights <= 2*inRAM.Model.Shape.WeightBytes
		switch {
		case several && complete && sameCache && sameWeights:
			return &loads[i]
		case several:
		case complete:
			return &loads[i]
		default: // the earlier ones are of earlier runs
			return nil
		}
	}
	return nil
}
