package monitor

import (
	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// bandwidths are those of the devices that a step reads.
type bandwidths struct {
	ceiling.Speeds
	// source is the least reliable of their sources.
	source string
	busy   bool
	// missing says what to do about one that is not known.
	missing *sample.Note
}

func (b *bandwidths) add(figure *Bandwidth) float64 {
	if figure == nil {
		return 0
	}
	b.busy = b.busy || figure.Busy
	weaker := b.source != sample.Datasheet && figure.Source != sample.Measured
	if b.source == "" || weaker {
		b.source = figure.Source
	}
	return figure.GBs
}

func (s *server) bandwidths(p placement) bandwidths {
	var b bandwidths
	if p.usesRAM() {
		b.RAM = b.add(s.host.bandwidth(nil, p.onlyRAM()))
		if b.RAM == 0 {
			b.missing = newNote(sample.NoteNoBandwidth, "Run llmtop bandwidth --device cpu to measure its ceiling.")
		}
	}
	for i, g := range p.gpus {
		if !p.GPUs[i].Read() {
			b.GPUs = append(b.GPUs, 0)
			continue
		}
		b.GPUs = append(b.GPUs, b.add(s.host.bandwidth(g, true)))
		switch {
		case b.GPUs[i] > 0:
		case g.Measurable():
			b.missing = newNote(sample.NoteNoBandwidth, "Run llmtop bandwidth --device %d to measure its ceiling.", g.Index)
		default:
			b.missing = newNote(sample.NoteUnmeasurable, "Its GPU cannot be measured: pass --bandwidth GBS for a ceiling.")
		}
	}
	return b
}

// byFlag reports whether --bandwidth gives the ceiling: the whole model must be on one device that llmtop cannot see.
func (s *server) byFlag(m *model, e *Server) bool {
	_, given := s.host.devices.bandwidths[""]
	share := maybe.Value(e.GPUShare)
	unlistedDevice := len(s.host.gpus()) == 0 && !m.placer().model.Settings.Layout.Remote
	unseen := !s.found.Local || unlistedDevice
	inOnePlace := share == 0 || share == 1
	return given && unseen && inOnePlace
}
