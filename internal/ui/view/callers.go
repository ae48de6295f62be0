package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// phase is what a caller was doing in a column of time. Where it did several things, the later constant shows.
type phase uint8

const (
	resting phase = iota
	replying
	prompting
	waiting
)

// caller sums the listed requests of one name.
type caller struct {
	name                      string
	working, queued, requests int
	prompt, cached, generated float64
	estimated                 bool
	lane                      []phase
}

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
		callerRequests:   {Title: "LISTED", Width: 6, Spare: 1},
		callerIn:         {Title: "IN", Width: 6, Spare: 3},
		callerCached:     {Title: "CACHED", Width: 6, Spare: 4},
		callerOut:        {Title: "OUT", Width: 6, Spare: 2},
		callerLane:       {Width: width * 2 / 5, Wanted: width, Left: true},
	}
	t.columns[callerNameColumn].Width = max(10, width/9)
	t.columns.FitTo(width)
	t.Window.Columns = max(1, t.columns[callerLane].Width)
	t.axis = t.Axis(t.Window.Columns)

	t.callers = t.callers[:0]
	byName := map[string]*caller{}
	for row := range listed.listed {
		r := listed.at(row)
		name := callerName(r.Shared)
		if byName[name] == nil {
			byName[name] = &caller{name: name}
			t.callers = append(t.callers, byName[name])
		}
		byName[name].add(r, t.axis, t.Now())
	}
	// The newest callers are shown, by name, so that rows hold still.
	t.callers = t.callers[:min(len(t.callers), max(2, room.H/5))]
	slices.SortFunc(t.callers, func(a, b *caller) int { return cmp.Compare(a.name, b.name) })
	t.panel = draw.Rect{}
	if len(t.callers) > 0 {
		t.panel = room.CutTop(len(t.callers) + 3)
	}
}

func orZero(v float64) float64 {
	if math.IsNaN(v) {
		return 0
	}
	return v
}

func (c *caller) add(r *scene.Request, x scene.Axis, now time.Time) {
	state := r.Shared.State
	c.requests++
	if state == requests.Queued {
		c.queued++
	} else if !state.Ended() {
		c.working++
	}
	prompt, cached, generated := r.Tokens()
	c.prompt += orZero(prompt)
	c.cached += orZero(cached)
	c.generated += orZero(generated)
	c.estimated = c.estimated || scene.CountsEstimated(r.Shared)

	queue, firstToken, total := r.Millis()
	after := func(ms float64) time.Time {
		return r.Started().Add(time.Duration(orZero(ms) * float64(time.Millisecond)))
	}
	end := now
	if state.Ended() {
		end = after(total)
	}
	switch {
	case end.Before(x.Start(0)):
	case state == requests.Queued:
		c.mark(x, waiting, r.Started(), end)
	case state == requests.Prompt, math.IsNaN(firstToken) && !(generated > 0):
		c.mark(x, waiting, r.Started(), after(queue))
		c.mark(x, prompting, after(queue), end)
	default:
		c.mark(x, waiting, r.Started(), after(queue))
		c.mark(x, prompting, after(queue), after(firstToken))
		c.mark(x, replying, after(max(orZero(queue), orZero(firstToken))), end)
	}
}

// mark notes a phase in the lane. A moment's wait or prompt shows only where nothing else does.
func (c *caller) mark(x scene.Axis, p phase, from, to time.Time) {
	if p != replying && to.Sub(from) < x.Step/4 {
		p = replying
	}
	if c.lane == nil {
		c.lane = make([]phase, x.Columns)
	}
	for column := max(0, x.Column(from)); column <= min(x.Column(to), x.Columns-1); column++ {
		c.lane[column] = max(c.lane[column], p)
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
		if caller.prompt > 0 {
			cached = format.Fraction(caller.cached / caller.prompt)
		}
		name := draw.Say(draw.Strong, caller.name)
		if caller.name == format.Unknown {
			name = draw.Say(draw.Dim, "not known")
		}
		c.Cells(rows.Row(y), t.columns, name, caller.doing(),
			numeric(draw.Plain, format.Count(float64(caller.requests))),
			numeric(draw.Plain, format.Marked(&caller.prompt, caller.estimated, format.Count)),
			numeric(draw.Plain, cached),
			numeric(draw.Plain, format.Marked(&caller.generated, caller.estimated, format.Count)),
		)
		lane := t.columns.Cell(rows.Row(y), callerLane)
		c.Fill(lane, '·', draw.Border)
		inks := [...]draw.Ink{replying: draw.Decode.Shade(1), prompting: draw.Prompt.Shade(1), waiting: draw.Warn}
		for x, p := range caller.lane {
			if p != resting {
				c.Write(lane.Column(x), draw.Say(inks[p], t.glyph(int(waiting-p))))
			}
		}
	}
	edge := t.columns.Cell(rows.Row(0), callerLane)
	edge.Y, edge.W = t.panel.Y+t.panel.H-1, edge.W+1
	t.drawTimes(c, edge, t.axis)
}
