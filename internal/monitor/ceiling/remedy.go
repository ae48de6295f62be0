package ceiling

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// A remedy leaves this share of what the model needs to spare, as the forecast can be that far off.
	spareShare = 0.1
	// Less context than this is of no use to anyone.
	leastContext = 1024
)

// Remedy is one way to make a model fit that is enough by itself.
type Remedy struct {
	// RAMBytes is set where the way is to have that much RAM for it.
	RAMBytes int64
	// Change also caps the prompt cache and the checkpoints, where they could take more than is left.
	Change sample.Change
}

// safe reports whether each device has room for the forecast's error.
func safe(uses []Use) bool {
	return !slices.ContainsFunc(uses, func(u Use) bool {
		tight := u.ShortBytes > 0 || float64(u.FreeBytes) < spareShare*float64(u.Bytes())
		return tight && u.Bytes() > 0
	})
}

// Remedies lists the ways to make the model fit, with those that give up least first. For a model
// that fits with room to spare, there is one at most: to cap a prompt cache that could outgrow RAM.
func (q Question) Remedies() []Remedy {
	t := q.trial()
	p, context := t.settle()
	uses := t.uses(p, context)
	if safe(uses) {
		capped := q.capped(sample.Change{})
		if capped == (sample.Change{}) {
			return nil
		}
		return []Remedy{{Change: capped}}
	}
	var remedies []Remedy
	if safe(uses[:len(t.gpus)]) {
		remedies = append(remedies, q.moreRAM(uses[len(t.gpus)], context))
	}
	for _, change := range q.changes(t, p, context) {
		remedies = append(remedies, Remedy{Change: q.capped(change)})
	}
	return remedies
}

func (q Question) moreRAM(ram Use, context int64) Remedy {
	const step = 100 * mib
	// A small model's forecast is off by tens of MiB, however small it is.
	wanted := math.Ceil((float64(ram.Bytes())*(1+spareShare)+programBytes)/step) * step
	q.Machine.RAM.FreeBytes = whole(wanted)
	change := q.capped(sample.Change{Context: context})
	change.Context = 0
	return Remedy{RAMBytes: whole(wanted), Change: change}
}

func (q Question) changes(t trial, p *Placement, context int64) []sample.Change {
	var changes []sample.Change
	quantised := sample.Change{Context: context, CacheType: "q8_0"}
	keyBytes, _ := numberBytes(q.Settings.CacheTypeK)
	if keyBytes >= 2 && !q.Settings.Layout.NoFlashAttention && safe(q.With(quantised).Fit().Devices) {
		changes = append(changes, quantised)
	}
	shorter := t.largestContext(p, min(context, t.longest()), safe) / leastContext * leastContext
	if shorter >= leastContext {
		changes = append(changes, sample.Change{Context: shorter})
	}
	smaller := t.largestOffload(context, safe)
	if smaller != nil && len(t.gpus) > 0 {
		change := sample.Change{Context: context, GPULayers: &smaller.Offload.GPULayers}
		if smaller.Offload.ExpertLayersInRAM != q.Settings.Layout.ExpertLayersInRAM {
			change.ExpertLayersInRAM = &smaller.Offload.ExpertLayersInRAM
		}
		changes = append(changes, change)
	}
	if len(changes) > 0 || len(t.gpus) == 0 || context <= leastAutoContext {
		return changes
	}
	// No one change is enough, but two together may be.
	smaller = t.largestOffload(leastAutoContext, safe)
	if smaller == nil {
		return nil
	}
	o := smaller.Offload
	return []sample.Change{{Context: leastAutoContext, GPULayers: &o.GPULayers, ExpertLayersInRAM: &o.ExpertLayersInRAM}}
}

// capped adds caps to a change, where what the server saves could outgrow the RAM that is then left.
// It drops a context that is the one given.
func (q Question) capped(c sample.Change) sample.Change {
	c = q.With(c).Fit().Capped(c)
	if q.Settings.Context != nil && *q.Settings.Context == c.Context {
		c.Context = 0
	}
	return c
}

// Capped adds to a change the caps that keep saved prompts and context checkpoints within the RAM that is left.
func (f Fit) Capped(c sample.Change) sample.Change {
	const stepMiB = 64
	ram := f.RAM()
	bounded := f.PromptCacheBytes != nil
	if bounded && *f.PromptCacheBytes+f.CheckpointBytes <= ram.FreeBytes {
		return c
	}
	room := max(0, float64(ram.FreeBytes)-spareShare*float64(ram.Bytes()))
	checkpoints := float64(f.CheckpointBytes)
	if checkpoints > room/2 {
		each := checkpoints / float64(f.checkpoints)
		c.Checkpoints = new(whole(room / 2 / each))
		checkpoints = each * float64(*c.Checkpoints)
	}
	// The server copies a prompt before it drops older ones, so half of the room is kept for that.
	most := whole((room-checkpoints)/2) / mib / stepMiB * stepMiB
	if !bounded || *f.PromptCacheBytes > most*mib {
		c.PromptCacheMiB = &most
	}
	return c
}

// Sum writes a holding as its parts: "1.4 GiB: 0.6 weights + 0.7 KV cache + 0.1 buffers".
func (h Holding) Sum() string {
	total := format.Size(h.Bytes())
	format, unit := "%.0f %s", float64(mib)
	if h.Bytes() >= 1000*mib-mib/2 { // where format.Size turns to GiB
		format, unit = "%.1f %s", gib
	}
	var parts []string
	add := func(bytes int64, name string) {
		if bytes > 0 {
			parts = append(parts, fmt.Sprintf(format, float64(bytes)/unit, name))
		}
	}
	add(h.WeightsBytes, "weights")
	add(h.KVBytes, "KV cache")
	add(h.BufferBytes, "buffers")
	return total + ": " + strings.Join(parts, " + ")
}
