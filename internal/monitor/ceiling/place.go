package ceiling

import (
	"slices"

	"llmtop/internal/sample"
)

// Offload says how much of a model goes to GPUs.
type Offload struct {
	// GPULayers counts from the output layer down.
	GPULayers int64
	// ExpertLayersInRAM counts from the first layer up.
	ExpertLayersInRAM int64
	// Split has each GPU's share of the layers, in any unit. With none, all is in RAM.
	Split []float64
}

// Part is what one device holds of a model.
type Part struct {
	weights
	// caches has the sums of the layers that cache alike.
	caches []sample.Cache
	state  float64
	// layers counts those that are computed here.
	layers int
}

// Placement is where each of a model's tensors is.
type Placement struct {
	Model   *Model
	Offload Offload
	RAM     Part
	// GPUs follow the offload's Split.
	GPUs []Part
	// draft is that of the draft model, over the same devices.
	draft *Placement
}

// Asked is the offload that the settings ask for, over GPUs with these shares.
func (m *Model) Asked(split []float64) Offload {
	s := m.Settings
	o := Offload{GPULayers: m.Layers(), ExpertLayersInRAM: max(0, s.Layout.ExpertLayersInRAM), Split: split}
	if s.GPULayers != nil && *s.GPULayers >= 0 {
		o.GPULayers = min(*s.GPULayers, m.Layers())
	}
	if s.Layout.NoGPU {
		o.GPULayers = 0
	}
	return o
}

// Chooses reports whether the settings leave it to the server what goes to GPUs.
func (m *Model) Chooses() bool {
	s := m.Settings
	countGiven := s.GPULayers != nil && *s.GPULayers >= 0
	named := len(s.Layout.Overrides) > 0 || s.Layout.ExpertLayersInRAM > 0 || s.Layout.DenseLayersInRAM > 0
	return s.Layout.AutoFit && !countGiven && !named && !s.Layout.NoGPU
}

// Place puts each layer on its device, and then moves what the settings place apart from it.
func (m *Model) Place(o Offload) *Placement {
	p := &Placement{Model: m, Offload: o, GPUs: make([]Part, len(o.Split))}
	p.RAM.stored = m.input
	for i := range m.layers {
		p.addLayer(&m.layers[i], int64(i))
	}
	last := int64(len(m.layers))
	p.addLayer(&m.output, last)
	output := p.device(last)
	if output != &p.RAM && len(m.output.pinned) == 0 { // the GPU needs its own copy of a tied table
		output.stored += size(m.Shape.TiedBytes)
	}
	if m.draft != nil {
		p.draft = m.draft.Place(m.draft.Asked(o.Split))
	}
	return p
}

// device is where a layer is computed.
func (p *Placement) device(layer int64) *Part {
	onGPUs := min(p.Offload.GPULayers, p.Model.Layers())
	first := p.Model.Layers() - onGPUs
	if layer < first || len(p.GPUs) == 0 {
		return &p.RAM
	}
	var total, reached float64
	for _, share := range p.Offload.Split {
		total += share
	}
	position := float64(layer-first) / float64(onGPUs)
	for i, share := range p.Offload.Split {
		reached += share
		if position*total < reached {
			return &p.GPUs[i]
		}
	}
	return &p.GPUs[0]
}

func (p *Placement) addLayer(l *layer, index int64) {
	layout := &p.Model.Settings.Layout
	home := p.device(index)
	inRAMIf := func(moved bool) *Part {
		if moved {
			return &p.RAM
		}
		return home
	}
	home.layers++
	home.add(l.rest)
	inRAMIf(index < layout.DenseLayersInRAM).add(l.feedForward)
	inRAMIf(index < p.Offload.ExpertLayersInRAM).add(l.experts)
	for _, pin := range l.pinned {
		p.named(pin.gpu).add(pin.weights)
	}
	cacheHome := inRAMIf(layout.CacheInRAM)
	cacheHome.state += l.state
	for _, c := range l.caches {
		cacheHome.addCache(c)
	}
}

// named is the device that an override names.
func (p *Placement) named(gpu *int) *Part {
	if gpu == nil || len(p.GPUs) == 0 {
		return &p.RAM
	}
	index := *gpu
	chosen := slices.Index(p.Model.Settings.Layout.GPUs, index)
	if chosen >= 0 {
		index = chosen
	}
	return &p.GPUs[max(0, min(index, len(p.GPUs)-1))]
}

func (p *Part) addCache(c sample.Cache) {
	for i := range p.caches {
		sum := &p.caches[i]
		alike := c
		alike.Keys, alike.Values = sum.Keys, sum.Values
		if alike == *sum {
			sum.Keys += c.Keys
			sum.Values += c.Values
			return
		}
	}
	p.caches = append(p.caches, c)
}

// Read reports whether a step reads anything from the device.
func (p *Part) Read() bool {
	cached := slices.ContainsFunc(p.caches, func(c sample.Cache) bool { return c.Keys > 0 })
	return p.dense+p.experts+p.state > 0 || cached
}

// Weights is the bytes of weights that it holds.
func (p *Part) Weights() float64 { return p.stored }

// GPUShare is the share on GPUs of the weights that a step can read.
func (p *Placement) GPUShare() float64 {
	inRAM := p.RAM.dense + p.RAM.experts
	if inRAM == 0 {
		return 1
	}
	var onGPUs float64
	for i := range p.GPUs {
		onGPUs += p.GPUs[i].dense + p.GPUs[i].experts
	}
	return onGPUs / (onGPUs + inRAM)
}

// Offloads lists the ways to take less than most, from most itself down to
// nothing on a GPU. With expertsFirst, no layer leaves until all experts have.
func (m *Model) Offloads(most Offload, expertsFirst bool) []Offload {
	offloads := []Offload{most}
	next := most
	for expertsFirst && m.HasExperts() && next.ExpertLayersInRAM < int64(len(m.layers)) {
		next.ExpertLayersInRAM++
		offloads = append(offloads, next)
	}
	for next.GPULayers > 0 {
		next.GPULayers--
		offloads = append(offloads, next)
	}
	return offloads
}

// Nearest is the placement that comes nearest to holding so many bytes on GPUs, as counted by measure.
func (m *Model) Nearest(offloads []Offload, bytes float64, measure func(*Placement, *Part) float64) *Placement {
	var nearest *Placement
	var least float64
	for _, o := range offloads {
		p := m.Place(o)
		var held float64
		for i := range p.GPUs {
			held += measure(p, &p.GPUs[i])
		}
		distance := max(held-bytes, bytes-held)
		if nearest == nil || distance < least {
			nearest, least = p, distance
		}
		if held <= bytes { // the later ones hold less still
			break
		}
	}
	return nearest
}
