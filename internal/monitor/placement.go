package monitor

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// placement is where a running model is.
type placement struct {
	// Placement is nil where that is not known, and problem says why.
	*ceiling.Placement
	problem string
	// gpus has the device of each of the Placement's GPUs.
	gpus []*sample.GPU
	// guessed is set where it was worked out from sums of memory.
	guessed bool
	// logged is the load that it was read from, if any.
	logged *loggedLoad
}

// unlistedGPU is the index of a GPU that only the server's log tells of.
const unlistedGPU = -1

func (p placement) usesGPU(index int) bool {
	return slices.ContainsFunc(p.gpus, func(g *sample.GPU) bool { return g.Index == index })
}

func (p placement) usesRAM() bool { return p.Placement != nil && p.RAM.Read() }

func (p placement) onlyRAM() bool { return p.Placement != nil && len(p.gpus) == 0 }

// placer caches a model's placement, so that it is computed again only when something changes.
type placer struct {
	model    *ceiling.Model
	settings *sample.Settings
	inRAM    *ceiling.Placement

	lastKnown onGPUs
	lastSplit []float64
	last      *ceiling.Placement
}

// onGPUs is what is known of how much of a model is there.
type onGPUs struct {
	// bytes is zero where the settings alone decide. It counts the cache too where context is set.
	bytes        float64
	context      int64
	expertsFirst bool
}

// placer is ready for the model's present shape and settings.
func (m *model) placer() *placer {
	p := &m.ceiling.placer
	if p.model == nil || p.model.Shape != m.shape || p.settings != m.Settings {
		*p = placer{model: ceiling.New(m.shape, maybe.Value(m.Settings)), settings: m.Settings}
		p.inRAM = p.model.Place(ceiling.Offload{})
	}
	return p
}

func (p *placer) place(split []float64, a onGPUs) *ceiling.Placement {
	if p.last != nil && a == p.lastKnown && slices.Equal(split, p.lastSplit) {
		return p.last
	}
	asked := p.model.Asked(split)
	p.lastKnown, p.lastSplit = a, split
	if a.bytes == 0 {
		p.last = p.model.Place(asked)
		return p.last
	}
	p.last = p.model.Nearest(p.model.Offloads(asked, a.expertsFirst), a.bytes, func(placed *ceiling.Placement, part *ceiling.Part) float64 {
		if a.context == 0 {
			return part.Weights()
		}
		return part.Weights() + placed.KV(part, a.context)
	})
	return p.last
}

// contextTokens is the context of all slots together.
func (m *model) contextTokens() int64 {
	model := m.placer().model
	return max(min(maybe.Value(m.Context), 1<<40)*model.Pools(), maybe.Value(model.Settings.Context), maybe.Value(model.Settings.PoolTokens))
}

// expertsFirst reports whether experts, and not whole layers, leave a GPU that is too small.
func (m *model) expertsFirst() bool {
	settings := maybe.Value(m.Settings)
	if settings.GPULayers != nil && *settings.GPULayers >= 0 && *settings.GPULayers < m.shape.Layers {
		return false
	}
	// Ollama, which reports its own VRAM, moves whole layers, unless it leaves the choice to its runner.
	return m.VRAMBytes == nil || settings.Layout.AutoFit
}

// place works out where a model is: from its log, else from its settings and the memory that it holds.
func (s *server) place(m *model, held []holding) placement {
	placer := m.placer()
	settings := &placer.model.Settings
	if settings.Layout.Remote {
		return placement{problem: "some of its layers run on other machines"}
	}
	p := s.placeByLog(m, held)
	if p.Placement == nil {
		p = s.placeByMemory(m, held)
	}
	parallel := slices.Contains([]string{"row", "tensor", "graph"}, settings.SplitMode)
	if parallel && len(p.gpus) > 1 {
		return placement{problem: "a " + settings.SplitMode + " split over GPUs follows no simple rule"}
	}
	if len(p.gpus) > 0 && settings.Layout.ExpertCacheMiB > 0 {
		p.guessed = true
	}
	return p
}

func (s *server) placeByLog(m *model, held []holding) placement {
	placer := m.placer()
	load := s.loads.of(placer.inRAM, m.contextTokens(), s.status.Several)
	if load == nil {
		return placement{}
	}
	devices := load.loadedGPUs()
	if len(devices) == 0 {
		return placement{Placement: placer.inRAM, logged: load}
	}
	if len(held) != len(devices) {
		held = s.possibleHoldings(m)
	}
	p := placement{logged: load}
	var split []float64
	var weights float64
	for i, d := range devices {
		gpu := &sample.GPU{Index: unlistedGPU, Name: d.name}
		if len(held) == len(devices) {
			gpu = held[i].gpu
		}
		p.gpus = append(p.gpus, gpu)
		split = append(split, float64(d.weights))
		weights += float64(d.weights)
	}
	p.Placement = placer.place(split, onGPUs{bytes: weights, expertsFirst: m.expertsFirst()})
	orderAssumed := len(devices) > 1 && len(held) == len(devices)
	p.guessed = placer.model.Unplaced || orderAssumed
	return p
}

func (s *server) placeByMemory(m *model, held []holding) placement {
	placer := m.placer()
	inRAM := placement{Placement: placer.inRAM}
	saysRAM := m.VRAMBytes != nil && *m.VRAMBytes == 0
	driverAgrees := saysRAM && !holdsModel(m, held)
	if placer.model.Asked(nil).GPULayers == 0 || driverAgrees {
		return inRAM
	}
	listed := len(held) > 0
	if !listed {
		held = s.possibleHoldings(m)
		sure, problem := s.unlistedIsInRAM(m, held)
		if problem != "" {
			return placement{problem: problem}
		}
		if sure {
			return inRAM
		}
	}
	vram := heldBytes(held)
	split := m.split(held)
	if split == nil {
		return placement{problem: "the driver does not tell its memory on each GPU"}
	}
	target, known := m.onGPUs(held, split)
	if !known && placer.model.Unplaced {
		return placement{problem: "its tensors are placed by name, and the driver does not tell its memory"}
	}
	p := placement{Placement: placer.place(split, target)}
	if p.Offload.GPULayers == 0 {
		inRAM.guessed = true
		return inRAM
	}
	for _, h := range held {
		p.gpus = append(p.gpus, h.gpu)
	}
	overruled := saysRAM && vram != nil
	p.guessed = !listed || !known || target.bytes > 0 || len(held) > 1 || placer.model.Unplaced || overruled
	return p
}

// holdsModel reports whether the driver shows more on GPUs than a process with no weights there would hold.
func holdsModel(m *model, held []holding) bool {
	inRAM := m.placer().inRAM
	bare := 2*ceiling.DriverBytes + 2*inRAM.Compute(&inRAM.RAM, m.contextTokens())
	return float64(maybe.Value(heldBytes(held))) >= bare+inRAM.Model.StepWeights()/2
}

// split is each GPU's share of the layers; nil if that is not known.
func (m *model) split(held []holding) []float64 {
	if len(held) == 1 {
		return []float64{1}
	}
	if heldBytes(held) == nil {
		given := m.placer().model.Settings.Layout.Split
		if len(given) == len(held) {
			return given
		}
		return nil
	}
	var split []float64
	for _, h := range held {
		split = append(split, max(1, float64(*h.bytes)-ceiling.DriverBytes))
	}
	return split
}

// onGPUs checks what the settings ask for against the memory that the model holds on GPUs.
func (m *model) onGPUs(held []holding, split []float64) (a onGPUs, known bool) {
	model, context := m.placer().model, max(1, m.contextTokens())
	asked := m.ceiling.askedOver(model, split)
	var wanted, buffers float64
	for i := range asked.GPUs {
		wanted += asked.GPUs[i].Weights() + asked.KV(&asked.GPUs[i], context)
		buffers += asked.Compute(&asked.GPUs[i], context)
	}
	vram := heldBytes(held)
	ownAccount := maybe.Value(m.VRAMBytes) > 0 && m.LoadedBytes != nil
	// Memory totals show a spill, but not to the layer. So a partial offload in the flags is believed if they nearly match it.
	slack := 1.0
	if asked.RAM.Read() {
		slack = 0.9
	}
	var bytes float64
	switch {
	case ownAccount && *m.VRAMBytes >= *m.LoadedBytes, ownAccount && asked.RAM.Read():
		return onGPUs{}, true
	case ownAccount:
		bytes = wanted * float64(*m.VRAMBytes) / float64(*m.LoadedBytes)
	case held[0].gpu.Unified && !model.Unplaced: // mapped weights need not count as its GPU memory
		return onGPUs{}, true
	case vram == nil:
		return onGPUs{}, false
	case float64(*vram) >= slack*wanted:
		return onGPUs{}, true
	default:
		bytes = float64(*vram) - buffers - float64(len(held))*ceiling.DriverBytes - float64(model.Settings.Layout.ExpertCacheMiB)*(1<<20)
	}
	return onGPUs{bytes: max(1, bytes), context: context, expertsFirst: m.expertsFirst()}, true
}

// possibleHoldings are the GPUs that a model can be on although no driver lists its processes, as under WSL or on a Mac.
func (s *server) possibleHoldings(m *model) []holding {
	gpus := s.host.gpus()
	var likely, unread []holding
	for i := range gpus {
		g := &gpus[i]
		blind := g.Unlisted || slices.Contains(g.ClosedServers, s.key)
		switch {
		case g.Maker == sample.Apple, float64(s.unexplained(g)) >= m.placer().model.StepWeights()/2:
			likely = append(likely, holding{gpu: g})
		case blind && g.MemoryUsed == nil, blind && maybe.Value(m.VRAMBytes) > 0:
			unread = append(unread, holding{gpu: g})
		}
	}
	if len(likely) > 0 {
		return likely
	}
	if len(unread) > 1 { // a card is chosen before the processor's own GPU
		cards := slices.DeleteFunc(slices.Clone(unread), func(h holding) bool { return !h.gpu.ForModels() })
		if len(cards) > 0 {
			return cards
		}
	}
	return unread
}

// unexplained is a GPU's memory that no listed process accounts for, and that could be this server's.
func (s *server) unexplained(g *sample.GPU) int64 {
	bytes := maybe.Value(g.MemoryUsed)
	for _, p := range g.Processes {
		// If the server's processes are visible, any other visible process is known not to be one of them.
		otherProgram := s.usage != nil && !p.Hidden
		if p.Server != "" || p.Graphics || otherProgram {
			bytes -= maybe.Value(p.Bytes)
		}
	}
	return bytes
}

// unlistedIsInRAM decides for a model that no driver lists. It is in RAM only if its weights are seen there.
// With neither that nor a problem, it is on the one possible GPU.
func (s *server) unlistedIsInRAM(m *model, possible []holding) (inRAM bool, problem string) {
	resident, readable := s.weightsResident(m)
	saysGPU := maybe.Value(m.VRAMBytes) > 0
	onMac := len(possible) == 1 && possible[0].gpu.Maker == sample.Apple
	saysThatGPU := len(possible) == 1 && saysGPU
	mapsIntoGPU := onMac || saysThatGPU // weights that a GPU reads in place are resident too
	// A server's claim to be on a GPU is rejected only where the driver reports memory use, and shows too little.
	denied := len(possible) == 0 && slices.ContainsFunc(s.host.gpus(), func(g sample.GPU) bool { return g.MemoryUsed != nil })
	believed := saysGPU && !denied
	switch {
	case resident && !mapsIntoGPU && !believed:
		return true, ""
	case len(possible) == 1:
		return false, ""
	case len(possible) > 1 || saysGPU:
		return false, "the GPU that holds it is not known"
	case !readable && s.host.gpuProblem() == "":
		return true, ""
	}
	return false, cmp.Or(s.host.gpuProblem(), "its weights are neither in RAM nor on a GPU that llmtop can read")
}

// weightsResident also holds for weights that would be resident if RAM had room for them.
func (s *server) weightsResident(m *model) (resident, readable bool) {
	u := s.usage
	if u == nil {
		return false, false
	}
	// A container's figure leaves out a file that another program read first.
	if s.found.Container != "" && u.Resident == 0 && u.Memory < m.shape.DenseBytes {
		return false, false
	}
	held := max(u.Memory, u.Resident) + maybe.Value(u.Swap)
	if float64(held) >= 0.9*float64(m.shape.DenseBytes) || s.isThrashing() {
		m.ceiling.wasResident = true
	}
	crowded := u.Limit != nil && u.Limit.Bytes-u.Limit.Anonymous < m.shape.DenseBytes && maybe.Value(u.Mapped) > u.Limit.Bytes/4
	return m.ceiling.wasResident || crowded, true
}
