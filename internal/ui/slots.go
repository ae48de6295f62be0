package ui

import (
	"cmp"
	"fmt"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// slotRows is the height that the slots ask for: one each, and their sparkline.
func (m *model) slotRows(s *monitor.Server) int {
	if len(s.Slots) == 0 && !m.has(timeline.SlotsBusy) {
		return 0
	}
	return min(max(len(s.Slots), 1), 16) + sparkRows
}

// busySlots is 0 for a sleeping server, which is not asked: a request would have woken it.
func busySlots(s *monitor.Server) string {
	if s.State == monitor.Sleeping {
		return "0"
	}
	return estimate(s, monitor.FigureSlotsBusy, s.SlotsBusy, whole)
}

func (m *model) drawSlots(panel area, s *monitor.Server) {
	g := gauge{hue: slotsHue, metric: timeline.SlotsBusy, format: whole, unit: " busy", limit: float64(maybe.Or(s.SlotsTotal, 0))}
	if busy := busySlots(s); busy == unknown || s.SlotsTotal == nil {
		g.now = headline(busy, " busy")
	} else {
		g.now = headline(busy, fmt.Sprintf(" of %d busy", *s.SlotsTotal))
	}
	var queued line
	if maybe.Or(s.Queued, 0) > 0 && !m.window.scrolled() {
		queued = say(warn, figure(s.Queued, count)+" queued")
	}
	a := panel.panel(slotsHue, "slots", m.headline(g), queued)

	slots, rows := s.Slots, min(len(s.Slots), a.h, 16)
	if m.window.scrolled() {
		rows = 0 // they tell of the present
	}
	if rows < len(slots) && rows > 0 {
		// The busy ones are shown, and the last row counts the rest.
		slots = slices.Clone(slots)
		slices.SortStableFunc(slots, func(a, b monitor.Slot) int { return cmp.Compare(idleness(a), idleness(b)) })
		slots = slots[:rows-1]
		a.write(0, rows-1, say(faint, fmt.Sprintf("and %d more", len(s.Slots)-len(slots))))
	}
	idWidth := len(fmt.Sprint(len(s.Slots) - 1))
	for y, slot := range slots[:min(len(slots), rows)] {
		a.write(0, y, slotLine(slot, idWidth, a.w))
	}
	if rows > 0 && a.h-rows > 2 {
		rows++
	}
	m.drawSpark(a.part(rect{0, rows, a.w, a.h - rows}), g, a.h-rows >= 4)
}

func idleness(s monitor.Slot) int {
	if s.Phase == monitor.PhaseIdle {
		return 1
	}
	return 0
}

func slotLine(slot monitor.Slot, idWidth, w int) line {
	l := say(faint, fmt.Sprintf("%*d ", idWidth, slot.ID))
	switch slot.Phase {
	case monitor.PhaseIdle:
		return l.add(faint, "idle")
	case monitor.PhasePrompt:
		l = l.add(promptHue, "prompt        ")
	default:
		if l = l.add(decodeHue, padRight(string(slot.Phase), 6)); slot.DecodeTokS == nil {
			l = l.add(faint, "     "+unknown+"  ")
		} else {
			l = l.add(plain, padLeft(rate(*slot.DecodeTokS), 6)).add(dim, "/s")
		}
	}
	room := w - l.width()
	if slot.HeldTokens == nil || slot.ContextTokens == nil {
		if slot.GeneratedTokens == nil || slot.Phase == monitor.PhasePrompt {
			return l
		}
		unit := " tokens"
		if room < 13 {
			unit = " tok"
		}
		return l.add(plain, padLeft(figure(slot.GeneratedTokens, count), min(8, room-len(unit)))).add(dim, unit)
	}
	fill, of := share(slot.HeldTokens, slot.ContextTokens), "/"+figure(slot.ContextTokens, contextSize)
	if bar := room - len(of) - 8; bar >= 4 {
		l = append(l.add(plain, "  "), meter(bar, fill, pressure(fill, slotsHue))...)
	}
	return l.add(pressure(fill, plain), padLeft(figure(slot.HeldTokens, inUnitOf(*slot.ContextTokens)), w-l.width()-len(of))).add(dim, of)
}
