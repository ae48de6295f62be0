package ui

import (
	"path"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

const columnGap = 2

type column struct {
	title string
	// width is the least at first. Text grows to its longest cell where there is room.
	width int
	text  bool
	// spare orders the columns that a narrow table does without, the highest first.
	spare int
	// cell is nil for the sparkline.
	cell func(*monitor.Server) line
}

func (c *column) write(a area, y int, l line) {
	if c.text && len(l) > 1 && l.width() > a.w {
		l = l[:1] // a name comes before its quant
	}
	if c.title == "MODEL" && l.width() > a.w {
		l = say(l[0].ink, path.Base(l[0].text)) // and before its publisher
	}
	if c.title == "SERVER" {
		l = say(l[0].ink, middleCut(l[0].text, a.w))
	}
	if c.text {
		a.write(0, y, l)
	} else {
		a.writeRight(y, l)
	}
}

// numeric is a cell whose unknown or zero recedes.
func numeric(i ink, text string) line {
	if text == unknown || text == "0" {
		i = faint
	}
	return say(i, text)
}

func stateCell(s *monitor.Server) line {
	switch s.State {
	case monitor.Busy:
		if s.Sweeping {
			return say(promptHue, "● sweep")
		}
		return say(good, "● busy")
	case monitor.Loading:
		return say(warn, "● loading")
	case monitor.Down, monitor.Stalled:
		return say(bad, "× "+string(s.State))
	case monitor.Unauthorized:
		return say(warn, "× unauthorized")
	}
	return say(dim, "○ "+string(s.State))
}

func modelCell(s *monitor.Server) line {
	if s.Model == nil {
		return say(faint, unknown)
	}
	if s.Quant == nil {
		return say(plain, *s.Model)
	}
	return say(plain, *s.Model).add(faint, " "+*s.Quant)
}

func slotsCell(s *monitor.Server) line {
	l := numeric(plain, busySlots(s))
	if s.SlotsTotal != nil && l[0].text != unknown {
		l = l.add(faint, "/"+figure(s.SlotsTotal, whole))
	}
	return l
}

func (m *model) allColumns(w int) []column {
	type server = *monitor.Server
	kept := func(s server) kept { return m.kept[timeline.KeyOf(s)] }
	return []column{
		{"HOST", 8, true, 1, func(s server) line { return say(dim, s.Host) }},
		{"SERVER", max(18, w/5), true, 0, func(s server) line { return say(plain, s.Name) }},
		{"MODEL", max(12, w/6), true, 0, modelCell},
		{"STATE", 7, true, 0, stateCell},
		{"TOK/S", 6, false, 0, func(s server) line { return numeric(strong, estimate(s, monitor.FigureDecodeTokS, s.DecodeTokS, rate)) }},
		{"HISTORY", 8, false, 4, nil},
		{"CEILING", 7, false, 9, func(s server) line {
			return numeric(plain, estimate(s, monitor.FigureCeilingTokS, timeline.CeilingOf(s), rate))
		}},
		{"PROMPT/S", 8, false, 6, func(s server) line {
			return numeric(plain, estimate(s, monitor.FigurePromptTokS, kept(s).prompt, rate))
		}},
		{"TTFT", 6, false, 11, func(s server) line { return numeric(plain, figure(kept(s).ttft, millis)) }},
		{"SLOTS", 5, false, 2, slotsCell},
		{"QUEUE", 5, false, 7, func(s server) line { return numeric(warn, figure(s.Queued, count)) }},
		{"KV", 4, false, 10, func(s server) line {
			return numeric(pressure(maybe.Or(s.KVUsed, 0), plain), figure(s.KVUsed, fraction))
		}},
		{"CPU", 5, false, 8, func(s server) line { return numeric(plain, figure(s.CPUPercent, percent)) }},
		{"RAM", 8, false, 3, func(s server) line {
			return numeric(pressure(share(s.AnonymousBytes, s.MemoryLimitBytes), plain), figure(s.MemoryBytes, size))
		}},
		{"VRAM", 9, false, 5, func(s server) line {
			return numeric(plain, estimate(s, monitor.FigureGPUMemoryBytes, s.GPUMemoryBytes, size))
		}},
	}
}

// columns are those that some server has had a figure for, as far as they fit in w.
func (m *model) columns(w int) []column {
	rows := m.table.rows
	columns := slices.DeleteFunc(m.allColumns(w), func(c column) bool {
		if c.title == "HOST" {
			return len(m.shown.Hosts) < 2
		}
		if c.spare > 0 && c.cell != nil && !m.columnSeen[c.title] {
			m.columnSeen[c.title] = slices.ContainsFunc(rows, func(s *monitor.Server) bool { return c.cell(s)[0].text != unknown })
			return !m.columnSeen[c.title]
		}
		return false
	})
	wanted := map[string]int{}
	room := w + columnGap
	for i := range columns {
		c := &columns[i]
		if c.text {
			for _, s := range rows {
				wanted[c.title] = max(wanted[c.title], len(c.title), min(c.cell(s).width(), 48))
			}
			if c.title == "STATE" {
				c.width = max(c.width, wanted[c.title])
			} else {
				c.width = min(c.width, wanted[c.title])
			}
		}
		room -= c.width + columnGap
	}
	for room < 0 {
		last := slices.MaxFunc(columns, func(a, b column) int { return a.spare - b.spare })
		if last.spare == 0 {
			break
		}
		room += last.width + columnGap
		columns = slices.DeleteFunc(columns, func(c column) bool { return c.title == last.title })
	}
	widen(columns, wanted, room)
	return columns
}

// widen shares out what room is left: to the names a cell at a time, then to the sparkline, and then as air.
func widen(columns []column, wanted map[string]int, room int) {
	for grown := true; grown && room > 0; {
		grown = false
		for i := range columns {
			if c := &columns[i]; room > 0 && c.width < wanted[c.title] {
				c.width, room, grown = c.width+1, room-1, true
			}
		}
	}
	if i := slices.IndexFunc(columns, func(c column) bool { return c.cell == nil }); i >= 0 && room > 0 {
		grow := min(room, 24)
		columns[i].width += grow
		room -= grow
	}
	// Columns further apart than this are hard to read across: the rest stays empty at the right.
	const mostAir = 3
	air := min(max(room, 0)/len(columns), mostAir)
	for i := range columns {
		if columns[i].cell != nil {
			columns[i].width += air
		}
	}
}
