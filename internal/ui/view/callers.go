package view

import (
	"fmt"

	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// The columns of the callers' table.
const (
	callerNameColumn = iota
	callerNow
	callerRequests
	callerIn
	callerCached
	callerOut
	callerLane
)

// callerTable has a row for each caller, with a lane that shows who was in whose way.
type callerTable struct {
	*Env
	panel   draw.Rect
	columns draw.Table
	axis    scene.Axis
	callers []*caller
}

// arrange takes its panel from the top of room.
func (t *callerTable) arrange(room *draw.Rect, listed *requestTable) {
	width := room.Inside().W - 1
	t.columns = draw.Table{
		callerNameColumn: {Title: "CALLER", Width: 10, Left: true},
		callerNow:        {Title: "NOW", Width: 9, Left: true},
		callerRequests:   {Title: "REQUESTS", Width: 8, Spare: 1},
		callerIn:         {Title: "IN", Width: 6, Spare: 3},
		callerCached:     {Title: "CACHED", Width: 6, Spare: 4},
		callerOut:        {Title: "OUT", Width: 6, Spare: 2},
		callerLane:       {Width: width * 2 / 5, Wanted: width, Left: true},
	}
	t.columns[callerNameColumn].Width = max(10, width/9)
	t.columns.FitTo(width)
	t.Window.Columns = max(1, t.columns[callerLane].Width)
	t.axis = t.Axis(t.Window.Columns)

	var callers callerList
	for row := range listed.listed {
		r := listed.at(row)
		callers.of(r.Shared).add(r, t.axis, t.Now())
	}
	t.callers = callers.first(max(2, room.H/5))
	t.panel = draw.Rect{}
	if len(t.callers) > 0 {
		t.panel = room.CutTop(len(t.callers) + 3)
	}
}

func (c *caller) doing() draw.Line {
	switch {
	case c.queued > 0:
		return draw.Say(draw.Warn, fmt.Sprintf("%d queued", c.queued))
	case c.working > 0:
		return draw.Say(draw.Good, fmt.Sprintf("%d running", c.working))
	}
	return draw.Say(draw.Faint, "idle")
}

func (t *callerTable) draw(c *draw.Canvas) {
	if t.panel.H == 0 {
		return
	}
	c.Panel(t.panel, draw.Context, "callers", t.phaseLegend(t.swatch))
	heading, rows := listRows(t.panel)
	c.Titles(heading, t.columns)
	for y, caller := range t.callers {
		cached := format.Unknown
		if caller.cachedOf > 0 {
			cached = format.Fraction(caller.cached / caller.cachedOf)
		}
		c.Cells(rows.Row(y), t.columns, caller.label(), caller.doing(),
			numeric(draw.Plain, format.Count(float64(caller.requests))),
			numeric(draw.Plain, format.Marked(maybe.NonZero(caller.prompt), caller.estimated, format.Count)),
			numeric(draw.Plain, cached),
			numeric(draw.Plain, format.Marked(maybe.NonZero(caller.generated), caller.estimated, format.Count)),
		)
		lane := t.columns.Cell(rows.Row(y), callerLane)
		t.drawLane(c, lane, caller.lane)
		t.drawCursor(c, lane, t.axis)
	}
	edge := t.columns.Cell(rows.Row(0), callerLane)
	edge.Y, edge.W = t.panel.Y+t.panel.H-1, edge.W+1
	t.drawTimes(c, edge, t.axis)
}
