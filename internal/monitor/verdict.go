package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// From this share of the bandwidth on, little else can be in the way.
	boundShare = 0.7
	// Past this share, the ceiling does not hold: the model fits a cache, or reads less than was thought.
	overShare = 1.25
	fullShare = 0.9
	// Under this share on GPUs, a model has spilled.
	spillShare = 0.98

	reloads    = 3
	reloadSpan = 10 * time.Minute
)

// load is one loading of a model.
type load struct {
	server, model string
	at            time.Time
}

// countLoads also counts a new context size: Ollama reloads for one between two polls.
func (s *server) countLoads(m *model) {
	c, d := &m.ceiling, &s.host.devices
	loaded, context := m.Health == sample.Ready, maybe.Value(m.Context)
	first := !c.loaded && c.context == 0 && !m.meter.fresh // it was there before us
	anew := !c.loaded || context != c.context
	if loaded && anew && !first && s.status.Several {
		d.loads = slices.DeleteFunc(d.loads, func(l load) bool { return s.host.wall.Sub(l.at) > reloadSpan })
		d.loads = append(d.loads, load{s.key, m.Name, s.host.wall})
	}
	c.loaded = loaded
	if loaded {
		c.context = context
	}
}

// verdict names what most likely limits an entry; nil without evidence.
func (s *server) verdict(m *model, p placement, e *Server) *sample.Note {
	if e.State == Down || e.State == Unauthorized {
		return nil
	}
	working := maybe.Value(e.DecodeTokS) > 0
	bound := working && maybe.Value(e.CeilingUsed) >= boundShare
	var throttled, shared *sample.Note
	if working && !p.onlyRAM() {
		throttled, shared = s.gpuTrouble(e, bound)
	}
	hindrance := cmp.Or(throttled, shared)
	if hindrance != nil && e.Trace != nil {
		e.Trace.Hindrance = hindrance.Message
	}
	// Drafts, and a figure from a busy machine, make the share of the ceiling too high.
	doubtful := slices.ContainsFunc(e.Notes, func(n sample.Note) bool {
		return n.Code == sample.NoteSpeculative || n.Code == sample.NoteMeasuredBusy
	})
	var limited, offGPU *sample.Note
	if bound && *e.CeilingUsed <= overShare && !doubtful {
		limited = newNote(sample.NoteBandwidthBound, "Bound by memory bandwidth: a smaller quant would be faster.")
	}
	if m.offGPU() {
		offGPU = newNote(sample.NoteOffGPU, "It runs on the CPU, although a GPU is there: the server was not built for it, or cannot reach it.")
	}
	return cmp.Or(s.thrashing(e), s.reloading(e), contextFull(e), offGPU, throttled, queueing(e), spilled(e), shared, limited)
}

// gpuTrouble looks at the GPUs of an entry that generates. At full speed a GPU
// often touches its power limit, and can have a quiet neighbour, so neither counts then.
func (s *server) gpuTrouble(e *Server, bound bool) (throttled, shared *sample.Note) {
	for _, g := range s.host.gpus() {
		if !slices.Contains(e.GPUs, g.Index) {
			continue
		}
		advice, held := throttleAdvice[g.Throttled]
		knownSlow := !bound && e.CeilingUsed != nil
		matters := g.Throttled != sample.ThrottledByPower || knownSlow
		if held && matters {
			throttled = newNote(sample.NoteThrottled, "GPU %d is throttled %s.", g.Index, advice)
		}
		other := s.otherComputeProcess(&g)
		if other != nil && !bound {
			who := strings.TrimSpace(fmt.Sprintf("%s PID %d", other.Name, other.PID))
			shared = newNote(sample.NoteGPUShared, "Another process is on GPU %d: %s, with %s.", g.Index, who, format.Size(*other.Bytes))
		}
	}
	return throttled, shared
}

var throttleAdvice = map[string]string{
	sample.ThrottledByHeat:     "by heat: check its cooling",
	sample.ThrottledByPower:    "by its power limit",
	sample.ThrottledByHardware: "by its hardware: check its power supply",
}

func newNote(code sample.NoteCode, format string, args ...any) *sample.Note {
	return &sample.Note{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (s *server) isThrashing() bool { return s.host.record(s.key).risk.thrash.Thrashing() }

func (s *server) thrashing(e *Server) *sample.Note {
	if e.State == Loading || e.State == Idle || !s.isThrashing() {
		return nil
	}
	return newNote(sample.NoteThrashing, "Bound by the disk: its weights do not fit in memory.")
}

func (s *server) reloading(e *Server) *sample.Note {
	counts := map[string]int{}
	for _, l := range slices.Backward(s.host.devices.loads) {
		ofEntry := e.Model == nil || *e.Model == l.model
		if l.server != s.key || !ofEntry || s.host.wall.Sub(l.at) > reloadSpan {
			continue
		}
		counts[l.model]++
		if counts[l.model] == reloads && !e.Sweeping {
			return newNote(sample.NoteReloading, "%s is loaded again and again: keep it alive, with one context size for all clients.", l.model)
		}
	}
	return nil
}

func contextFull(e *Server) *sample.Note {
	full := maybe.Value(e.KVUsed)
	for _, slot := range e.Slots {
		held := cmp.Or(slot.HeldTokens, slot.GeneratedTokens)
		if held != nil && maybe.Value(slot.ContextTokens) > 0 {
			full = max(full, float64(*held)/float64(*slot.ContextTokens))
		}
	}
	if full < fullShare || e.State == Idle {
		return nil
	}
	return newNote(sample.NoteContextFull, "The context is %.0f%% full: requests will soon be cut short or wait.", 100*min(full, 1))
}

func queueing(e *Server) *sample.Note {
	slotFree := e.SlotsBusy != nil && e.SlotsTotal != nil && *e.SlotsBusy < *e.SlotsTotal
	switch {
	case e.Queued == nil || *e.Queued < 1:
		return nil
	case slotFree:
		return newNote(sample.NoteQueueing, "Requests wait although a slot is free: the server first ends a prompt's batch or a load.")
	case *e.Queued == 1:
		return newNote(sample.NoteQueueing, "A request is waiting for a slot: more slots would start it sooner.")
	}
	return newNote(sample.NoteQueueing, "%d requests are waiting for a slot: more slots would start them sooner.", *e.Queued)
}

func spilled(e *Server) *sample.Note {
	if e.GPUShare == nil || *e.GPUShare <= 0 || *e.GPUShare >= spillShare {
		return nil
	}
	return newNote(sample.NoteCPUSpill, "About %.0f%% of the model has spilled to the CPU: a smaller quant or context would be faster.", 100*(1-*e.GPUShare))
}
