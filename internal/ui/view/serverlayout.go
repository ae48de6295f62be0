package view

import "llmtop/internal/ui/draw"

const (
	// sideScreen is the least width at which the charts have a panel beside them.
	sideScreen = 76
	// wideScreen is the least at which the small charts stand beside the large one, and the events beside the requests.
	wideScreen = 160
	// airyScreen is the least height at which a blank row stands over the table.
	airyScreen = 34

	// The charts take no more rows than they can use: the rest go to the requests.
	leastChartRows, mostChartRows = 8, 24
	leastRequestRows              = 5
	gaugeRows, gaugeWidth         = 5, 28
)

// serverNeeds is what the first view has to show.
type serverNeeds struct {
	servers, advice, gauges, lanes, events int
}

// serverPlaces says where each part goes. One with no height is left out.
type serverPlaces struct {
	table, chart, side, requests, events, advice draw.Rect
	gauges                                       []draw.Rect
}

// ServerRows is how many servers the first view lists at once.
func ServerRows(height int) int { return max(2, height/7) }

// mostLanes is how many callers have a lane under the charts.
func mostLanes(height int) int {
	if height < 28 {
		return 0
	}
	return height / 11
}

func layOutServer(room draw.Rect, n serverNeeds) serverPlaces {
	var p serverPlaces
	servers := min(n.servers, ServerRows(room.H))
	if room.H >= airyScreen {
		room.CutTop(1)
	}
	p.table = room.CutTop(1 + servers)
	p.advice = room.CutBottom(min(n.advice, room.H-leastChartRows))
	wide := room.W >= wideScreen

	under := 0
	if !wide && n.gauges > 0 && room.H >= 28 {
		under = gaugeRows
	}
	share := 56
	if wide {
		share = 52
	}
	rows := max(leastChartRows, min((room.H-under)*share/100, mostChartRows)) + n.lanes
	if room.H-rows < leastRequestRows {
		rows = room.H
	}
	p.chart = room.CutTop(rows)
	if p.chart.W >= sideScreen {
		p.side = p.chart.CutRight(sideWidth(p.chart.W))
	}
	switch {
	case wide && n.gauges > 0:
		p.gauges = p.chart.CutRight(room.W / 5).Rows(max(1, min(n.gauges, rows/gaugeRows)))
	case under > 0:
		p.gauges = gaugeRow(room.CutTop(under), p.side.W, n.gauges)
	}
	if wide && n.events > 0 && room.H > 0 {
		p.events = room.CutRight(p.side.W)
		for len(p.gauges) < n.gauges && p.events.H-gaugeRows-1 >= 2+3*n.events {
			p.gauges = append(p.gauges, p.events.CutBottom(gaugeRows+1))
		}
	}
	p.requests = room
	return p
}

func sideWidth(screen int) int { return max(29, min(screen/3, 50)) }

// gaugeRow shares a row among up to n small charts, of which the last stands under the side panel.
func gaugeRow(row draw.Rect, side, n int) []draw.Rect {
	if n == 1 || side == 0 {
		return row.Columns(min(n, row.W/gaugeWidth))
	}
	last := row.CutRight(side)
	return append(row.Columns(max(1, min(n-1, (row.W+4)/gaugeWidth))), last)
}

// chartParts are the parts of the large chart's panel. Decode, prompt and the callers' lanes have the same columns.
type chartParts struct {
	scale, decode                      draw.Rect
	promptDivider, promptScale, prompt draw.Rect
	lanesDivider, callers, lanes       draw.Rect
	times                              draw.Rect
}

func chartPlaces(panel draw.Rect, withPrompt bool, lanes int) chartParts {
	scaleWidth := 6
	if panel.W >= 64 { // with room for a caller's name
		scaleWidth = 10
	}
	var p chartParts
	inside := panel.Inset(1, 1)
	inside.CutRight(1)
	divider := func() draw.Rect { return panel.Row(inside.CutBottom(1).Y - panel.Y) }
	if lanes > 0 {
		p.lanes = inside.CutBottom(lanes)
		p.callers = p.lanes.CutLeft(scaleWidth).Inset(1, 0)
		p.lanesDivider = divider()
	}
	if withPrompt {
		p.prompt = inside.CutBottom(max(1, min((inside.H-1)/4, 5)))
		p.promptScale = p.prompt.CutLeft(scaleWidth)
		p.promptDivider = divider()
	}
	p.scale = inside.CutLeft(scaleWidth)
	p.decode = inside
	p.times = draw.Rect{X: inside.X, Y: panel.Y + panel.H - 1, W: inside.W + 1, H: 1}
	return p
}
