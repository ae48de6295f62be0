package view

import (
	"path"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// The columns of the servers' table.
const (
	colHost = iota
	colServer
	colModel
	colState
	colSpeed
	colHistory
	colPerReply
	colCeiling
	colPromptSpeed
	colFirstToken
	colSlots
	colQueue
	colKV
	colCPU
	colRAM
	colVRAM
	serverColumns
)

// serverTable lists the servers, in the first view and in the second.
type serverTable struct {
	*Env
	list    list
	heading draw.Rect
	columns draw.Table
	// cells are those of the rows in view.
	cells [][serverColumns]draw.Line
	// seen are the columns that have had a figure. They stay, so that the table holds still.
	seen [serverColumns]bool
}

func (t *serverTable) arrange(heading, rows draw.Rect) {
	t.heading, t.list.at = heading, t.Servers.At
	t.list.arrange(rows, len(t.Servers.Rows))
	t.cells = t.cells[:0]
	t.list.each(func(i int, _ draw.Rect) { t.cells = append(t.cells, t.cellsOf(t.Servers.Rows[i])) })

	order := t.Servers.Order
	t.columns = append(t.columns[:0], draw.Table{
		colHost:        {Title: "HOST", Width: 8, Left: true, Spare: 1},
		colServer:      {Title: "SERVER", Width: max(18, rows.W/6), Left: true, Sorted: order == scene.ByName},
		colModel:       {Title: "MODEL", Width: max(12, rows.W/5), Left: true, Sorted: order == scene.ByModel},
		colState:       {Title: "STATE", Width: 7, Left: true, Sorted: order == scene.ByState},
		colSpeed:       {Title: "TOK/S", Width: 6, Sorted: order == scene.BySpeed},
		colHistory:     {Title: "HISTORY", Width: max(8, rows.W/9), Wanted: 32, Left: true, Spare: 4},
		colPerReply:    {Title: "PER REPLY", Width: 9, Spare: 6},
		colCeiling:     {Title: "CEILING", Width: 7, Spare: 10},
		colPromptSpeed: {Title: "PROMPT/S", Width: 8, Spare: 11},
		colFirstToken:  {Title: "FIRST TOKEN", Width: 11, Spare: 9},
		colSlots:       {Title: "SLOTS", Width: 5, Spare: 2},
		colQueue:       {Title: "QUEUE", Width: 5, Spare: 7},
		colKV:          {Title: "KV", Width: 4, Spare: 12},
		colCPU:         {Title: "CPU", Width: 5, Spare: 8},
		colRAM:         {Title: "RAM", Width: 8, Spare: 3, Sorted: order == scene.ByRAM},
		colVRAM:        {Title: "VRAM", Width: 9, Spare: 5},
	}...)
	for _, s := range t.Servers.Rows {
		t.want(colHost, draw.Width(s.Host))
		t.want(colServer, draw.Width(s.Name))
		t.want(colModel, draw.Width(maybe.Or(s.Model, ""))+1+len(maybe.Or(s.Quant, "")))
		t.columns[colState].Width = max(t.columns[colState].Width, len(s.State)+2)
	}
	for _, i := range []int{colHost, colServer, colModel} {
		t.columns[i].Width = min(t.columns[i].Width, t.columns[i].Wanted)
	}
	t.columns[colHost].Hidden = len(t.Shown.Hosts) < 2
	for i := colPerReply; i < serverColumns; i++ {
		for row := range t.cells {
			t.seen[i] = t.seen[i] || t.cells[row][i][0].Text != format.Unknown
		}
		t.columns[i].Hidden = !t.seen[i]
	}
	t.columns.FitTo(rows.W)
}

func (t *serverTable) want(column, width int) {
	const longestName = 48
	c := &t.columns[column]
	c.Wanted = max(c.Wanted, len(c.Title), min(width, longestName))
}

func (t *serverTable) cellsOf(s *monitor.Server) [serverColumns]draw.Line {
	last, marks := t.LastOf(s), s.Estimated
	perReply := draw.Dim
	if s.StreamTokS != nil {
		perReply = draw.Plain
	}
	slots := numeric(draw.Plain, marked(marks, monitor.FigureSlotsBusy, s.SlotsBusy, format.Whole))
	if s.SlotsBusy != nil && s.SlotsTotal != nil {
		slots = slots.Add(draw.Faint, "/"+format.Figure(s.SlotsTotal, format.Whole))
	}
	return [...]draw.Line{
		colHost:        draw.Say(draw.Dim, s.Host),
		colState:       stateCell(s),
		colSpeed:       numeric(draw.Strong, marked(marks, monitor.FigureDecodeTokS, s.DecodeTokS, format.Rate)),
		colPerReply:    numeric(perReply, kept(last.Stream, format.Rate)),
		colCeiling:     numeric(draw.Plain, marked(marks, monitor.FigureCeilingAllTokS, s.CeilingAllTokS, format.Rate)),
		colPromptSpeed: numeric(draw.Plain, kept(last.Prompt, format.Rate)),
		colFirstToken:  numeric(draw.Plain, kept(last.TTFT, format.Millis)),
		colSlots:       slots,
		colQueue:       numeric(draw.Warn, marked(marks, monitor.FigureQueued, s.Queued, format.Count)),
		colKV:          numeric(draw.Pressure(maybe.Or(s.KVUsed, 0), draw.Plain), marked(marks, monitor.FigureKVUsed, s.KVUsed, format.Fraction)),
		colCPU:         numeric(draw.Plain, format.Figure(s.CPUPercent, format.Percent)),
		colRAM:         numeric(draw.Pressure(format.Share(s.AnonymousBytes, s.MemoryLimitBytes), draw.Plain), format.Figure(s.MemoryBytes, format.Size)),
		colVRAM:        numeric(draw.Plain, marked(marks, monitor.FigureGPUMemoryBytes, s.GPUMemoryBytes, format.Size)),
	}
}

// modelCell does without the quant first, and then without the publisher.
func modelCell(s *monitor.Server, width int) draw.Line {
	if s.Model == nil {
		return draw.Say(draw.Faint, format.Unknown)
	}
	name := *s.Model
	switch {
	case s.Quant != nil && draw.Width(name)+1+draw.Width(*s.Quant) <= width:
		return draw.Say(draw.Plain, name).Add(draw.Faint, " "+*s.Quant)
	case draw.Width(name) > width:
		name = path.Base(name)
	}
	return draw.Say(draw.Plain, name)
}

func (t *serverTable) draw(c *draw.Canvas) {
	c.Titles(t.heading, t.columns)
	t.list.each(func(i int, row draw.Rect) {
		s, cells := t.Servers.Rows[i], t.cells[i-t.list.top]
		cells[colServer] = draw.Say(draw.Plain, draw.ShortenName(s.Name, t.columns[colServer].Width))
		cells[colModel] = modelCell(s, t.columns[colModel].Width)
		remark := t.remark(s)
		if remark != "" {
			c.Cells(row, t.columns, cells[:colSpeed]...)
			c.Write(row.From(t.columns[colSpeed].X), draw.Say(draw.Dim, remark))
			return
		}
		c.Cells(row, t.columns, cells[:]...)
		history := t.columns.Cell(row, colHistory)
		if history.W > 0 {
			values := t.Read(timeline.KeyOf(s), timeline.Decode, t.Axis(history.W))
			most, _ := draw.Peak(values)
			c.Area(history, values, most, draw.Decode)
		}
	})
	if t.list.length > 1 {
		t.list.highlight(c)
	}
}

// remark stands in the place of a row's figures, if it has none.
func (t *serverTable) remark(s *monitor.Server) string {
	if slices.ContainsFunc(s.Notes, func(n sample.Note) bool { return n.Code == sample.NoteLeftAlone }) {
		return "left alone, so that it can fall asleep"
	}
	return maybe.Or(s.Problem, "")
}

func (t *serverTable) choose() { t.Servers.Choose(t.list.at) }

func (t *serverTable) actions() []Action {
	if len(t.Shown.Servers) < 2 {
		return nil
	}
	return []Action{t.list.moving(t.choose), On(KeySort, "", t.sort)}
}

func (t *serverTable) sort() {
	t.Servers.NextOrder()
	if t.Servers.Order == scene.Unsorted {
		t.Tell(draw.Dim, "Not sorted.")
	} else {
		t.Tell(draw.Dim, "Sorted by "+t.Servers.Order.String()+".")
	}
}

// point reports whether the selected row was clicked.
func (t *serverTable) point(p Pointer) (open bool) {
	moved, open := t.list.point(p)
	if moved {
		t.choose()
	}
	return open
}
