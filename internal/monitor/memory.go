package monitor

import (
	"cmp"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
)

// describeMemory gives what fills a model's memory, and how much more would fit.
func (s *server) describeMemory(m *model, p placement, e *Server) {
	inRAM := m.placer().inRAM
	perToken := inRAM.TokenBytes(&inRAM.RAM, true)
	if perToken > 0 {
		e.KVBytesPerToken = new(int64(min(perToken, 1<<50)))
	}
	if p.Placement == nil {
		return
	}
	ownShare := e.GPUShare != nil && !p.onlyRAM() && *e.GPUShare > 0 && !p.Model.HasExperts()
	anyGPU := len(p.gpus) > 0 || len(s.host.gpus()) > 0
	if anyGPU && !ownShare {
		e.GPUShare = ratio(p.GPUShare(), 1)
		e.estimate(FigureGPUShare, p.guessed)
	}
	context := m.contextTokens()
	e.ContextRoom = s.contextRoom(p)
	e.estimate(FigureContextRoom, e.ContextRoom != nil)
	if m.shape.Estimated || context <= 0 {
		return
	}
	e.Memory = p.holdings(context)
	e.estimate(FigureMemory, p.logged == nil)
	if e.ContextRoom != nil {
		most := (context + *e.ContextRoom) / p.Model.Pools()
		e.MaxContextTokens = new(min(most, cmp.Or(p.Model.Trained(), most)))
		e.estimate(FigureMaxContext, true)
	}
	e.Fit = s.question(p, e.Memory, context)
	m.ceiling.gpus = nil
	if e.Fit != nil && !p.onlyRAM() {
		m.ceiling.gpus = e.Fit.Machine.GPUs
	}
}

// holdings lists the GPUs, and RAM last. Sizes from the log replace computed ones.
func (p placement) holdings(context int64) []ceiling.Holding {
	var out []ceiling.Holding
	var logged []loggedDevice
	if p.logged != nil {
		logged = p.logged.loadedGPUs()
	}
	for i, g := range p.gpus {
		h := p.Holding(&p.GPUs[i], context)
		if logged != nil {
			d := logged[i]
			h = ceiling.Holding{WeightsBytes: d.weights, KVBytes: d.kv, BufferBytes: d.compute + d.output}
		}
		h.GPU = new(g.Index)
		out = append(out, h)
	}
	ram := p.Holding(&p.RAM, context)
	if p.logged != nil { // its figure for weights is the span of the file that is mapped, which can be far more
		ram.KVBytes = p.logged.ram.kv
	}
	return append(out, ram)
}

// contextRoom is how many more tokens of cache fit on the device that fills first; nil if that is not known.
func (s *server) contextRoom(p placement) *int64 {
	const margin = 256 << 20 // compute buffers grow with the context too
	type device struct {
		part *ceiling.Part
		free *int64
	}
	ram := s.freeRAM(p)
	devices := []device{{&p.RAM, ram}}
	for i, g := range p.gpus {
		sharesUnknownRAM := g.Unified && ram == nil
		if g.Partitioned || sharesUnknownRAM {
			return nil
		}
		devices = append(devices, device{&p.GPUs[i], g.Room(maybe.Value(ram))})
	}
	var room *int64
	for _, d := range devices {
		perToken := p.TokenBytes(d.part, false)
		if perToken <= 0 {
			continue
		}
		if d.free == nil {
			return nil
		}
		tokens := int64(min(max(0, float64(*d.free-margin))/perToken, 1e15))
		room = new(min(tokens, maybe.Or(room, tokens)))
	}
	return room
}

// freeRAM leaves room for the mapped weights, which the kernel counts as free.
func (s *server) freeRAM(p placement) *int64 {
	machine, u := s.host.machine, s.usage
	if machine == nil {
		return nil
	}
	free := machine.MemoryTotal - machine.MemoryUsed
	mapped := int64(p.RAM.Weights())
	if p.Model.Settings.NoMmap {
		mapped = 0
	}
	if u != nil && u.Limit != nil {
		free = min(free, u.Limit.Bytes-u.Limit.Anonymous)
	}
	return new(free - mapped)
}

// question is the input for a fit forecast of this model, with the memory that it now holds counted as free.
func (s *server) question(p placement, own []ceiling.Holding, context int64) *ceiling.Question {
	free := s.freeRAM(p)
	if free == nil {
		return nil
	}
	ram := ceiling.Device{TotalBytes: s.host.machine.MemoryTotal, GBs: gbs(s.host.bandwidth(nil, p.onlyRAM()))}
	ram.FreeBytes = *free + own[len(own)-1].Bytes()
	if s.usage != nil && s.usage.Anonymous != nil && !p.Model.Settings.NoMmap { // which can be less, or with saved prompts more
		ram.FreeBytes = *free + int64(p.RAM.Weights()) + *s.usage.Anonymous
	}
	if s.usage != nil && s.usage.Limit != nil {
		ram.TotalBytes = min(ram.TotalBytes, s.usage.Limit.Bytes)
	}
	ram.FreeBytes = min(ram.FreeBytes, ram.TotalBytes)
	q := &ceiling.Question{Shape: p.Model.Shape, Settings: p.Model.Settings, Machine: ceiling.Machine{RAM: ram, HostBytes: s.host.machine.MemoryTotal}}
	q.Settings.Context = &context
	q.Settings.Layout.GPUs = nil // only its own are offered

	gpus := p.gpus
	if p.onlyRAM() {
		q.Settings.GPULayers = new(int64)
		q.Settings.Layout.NoGPU = false
		gpus = s.host.usableGPUs()
	}
	for i, g := range gpus {
		d, known := ceiling.DeviceOf(g, *free, gbs(s.host.bandwidth(g, true)))
		if !known {
			return nil
		}
		if !p.onlyRAM() {
			d.FreeBytes = min(d.TotalBytes, d.FreeBytes+own[i].Bytes())
		}
		q.Machine.GPUs = append(q.Machine.GPUs, d)
	}
	return q
}

func gbs(b *Bandwidth) float64 {
	if b == nil {
		return 0
	}
	return b.GBs
}
