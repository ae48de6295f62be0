package ceiling

import "math"

// Load is what a decode step works on.
type Load struct {
	// Streams is how many requests share the step.
	Streams float64
	// Depths are the tokens that some of them hold, and stand for all. With none, the cache is left out.
	Depths []int64
	// Drafts is the drafted tokens that it checks for each stream.
	Drafts float64
}

// Reads is the bytes that a step reads from one device.
type Reads struct{ Weights, Cache float64 }

// Bytes is both together.
func (r Reads) Bytes() float64 { return r.Weights + r.Cache }

// expertShare is the share of the experts that so many tokens use, if each picks its own at random.
func (m *Model) expertShare(tokens float64) float64 {
	unused := 1 - min(1, size(m.Shape.ExpertsUsed)/max(1, size(m.Shape.Experts)))
	return 1 - math.Pow(unused, tokens)
}

// Reads gives a part's share of a step: the weights once for all streams, and each stream's cache.
func (p *Placement) Reads(part *Part, load Load) Reads {
	experts := part.experts
	if part == &p.RAM {
		experts -= p.expertCache()
	} else {
		experts += p.expertCache() / float64(len(p.GPUs))
	}
	picked := p.Model.expertShare(load.Streams * (1 + load.Drafts))
	var cache float64
	for _, depth := range load.Depths {
		cache += p.cacheRead(part, depth) / float64(len(load.Depths))
	}
	return Reads{
		Weights: part.dense + experts*picked + part.drafting*load.Drafts,
		Cache:   load.Streams * (cache + 2*part.state), // the state is read, and written back
	}
}

func (p *Placement) cacheRead(part *Part, depth int64) float64 {
	var bytes float64
	for _, c := range part.caches {
		entries := size(depth) / max(1, float64(c.Every))
		if c.Window > 0 {
			entries = min(entries, float64(c.Window))
		}
		if c.MostRead > 0 {
			entries = min(entries, float64(c.MostRead))
		}
		bytes += entries * p.Model.entryBytes(c)
	}
	return bytes
}

// Speeds is each device's bandwidth in GB/s; zero where it is not known. GPUs follow a placement's.
type Speeds struct {
	RAM  float64
	GPUs []float64
}

// Step is the bytes that a decode step reads, and the least time that takes.
type Step struct {
	Bytes float64
	// These are in seconds. The devices take turns, so their times add up.
	GPUWeights, RAMWeights, GPUCache, RAMCache float64
	// Timed is false where a device that is read has no known bandwidth.
	Timed bool
}

// Seconds is the whole step's.
func (s Step) Seconds() float64 { return s.GPUWeights + s.RAMWeights + s.GPUCache + s.RAMCache }

// Step times a step at the devices' full bandwidth.
func (p *Placement) Step(load Load, speeds Speeds) Step {
	step := Step{Timed: true}
	add := func(part *Part, gbs float64, weights, cache *float64) {
		reads := p.Reads(part, load)
		step.Bytes += reads.Bytes()
		switch {
		case !part.Read():
		case gbs <= 0:
			step.Timed = false
		default:
			*weights += reads.Weights / (gbs * 1e9)
			*cache += reads.Cache / (gbs * 1e9)
		}
	}
	add(&p.RAM, speeds.RAM, &step.RAMWeights, &step.RAMCache)
	for i := range p.GPUs {
		var gbs float64
		if i < len(speeds.GPUs) {
			gbs = speeds.GPUs[i]
		}
		add(&p.GPUs[i], gbs, &step.GPUWeights, &step.GPUCache)
	}
	return step
}
