package monitor

import (
	"fmt"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// A driver can take a reading or two to list a process that has just loaded.
const offGPUAfterRounds = 3

func (m *model) offGPU() bool { return m != nil && m.ceiling.offGPURounds >= offGPUAfterRounds }

// unusedGPU is a usable one beside a model that is wholly in RAM, although nothing told it to be.
func (s *server) unusedGPU(m *model) *sample.GPU {
	if !s.found.Local || !m.sized() {
		return nil
	}
	usable := s.host.usableGPUs()
	if len(usable) == 0 || m.placer().model.Asked(nil).GPULayers == 0 {
		return nil
	}
	_, readable := s.weightsResident(m)
	p := s.place(m, s.holdings(m))
	proven := readable || p.logged != nil || m.VRAMBytes != nil
	if !p.onlyRAM() || !proven {
		return nil
	}
	return usable[0]
}

func (s *server) closeOffGPU(m *model) {
	g := s.unusedGPU(m)
	if g == nil {
		m.ceiling.offGPURounds = 0
		return
	}
	m.ceiling.offGPURounds++
	if m.ceiling.offGPURounds == offGPUAfterRounds {
		s.host.raise(s.offGPUEvent(m, g))
	}
}

func (s *server) offGPUEvent(m *model, g *sample.GPU) Event {
	event := Event{
		Kind:     OffGPU,
		ServerID: new(s.id()),
		Model:    maybe.NonZero(m.Name),
		Summary:  fmt.Sprintf("runs %s on the CPU, and not on GPU %d (%s)", m.Name, g.Index, g.Name),
	}
	add := func(applies bool, evidence string) {
		if applies {
			event.Evidence = append(event.Evidence, evidence)
		}
	}
	blind := g.Unlisted || len(g.ClosedServers) > 0
	add(!blind, "the GPU's driver shows none of its weights")
	add(m.ceiling.wasResident, "its weights are in RAM")
	add(m.VRAMBytes != nil, "the server says that it has "+format.Size(maybe.Value(m.VRAMBytes))+" on GPUs")
	add(g.MemoryFree != nil, "the GPU has "+format.Size(maybe.Value(g.MemoryFree))+" free")
	if blind && m.VRAMBytes == nil {
		event.Confidence = Likely
	}
	const leastUseful = 1 << 30
	switch {
	case maybe.Or(g.MemoryFree, leastUseful) < leastUseful:
		event.AdviceSteps = []string{"The GPU is full: stop what else is on it, and load the model again."}
	case s.found.Container != "":
		event.AdviceSteps = []string{
			"Start the container with the GPU (--gpus all, or --device /dev/dri), from an image that is built for it.",
			"If it had the GPU before, restart it: a container can lose its GPU when systemd reloads.",
		}
	default:
		event.AdviceSteps = []string{"Use a build of the server for this GPU, and look for the driver's error at the start of its log."}
	}
	return event
}
