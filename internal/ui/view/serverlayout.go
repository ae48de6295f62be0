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
	gaugeRows, gaugeWidth         = 6, 28
)

// serverNeeds is what the first view has to show.
type serverNeeds struct {
	servers, advice, gauges int
	events                  bool
}

// serverPlaces says where each part goes. One with no height is left out.
type serverPlaces struct {
	table, chart, side, requests, events, advice draw.Rect
	gauges                                       []draw.Rect
}

func layOutServer(room draw.Rect, n serverNeeds) serverPlaces {
	var p serverPlaces
	if room.H >= airyScreen {
		room.CutTop(1)
	}
	p.table = room.CutTop(1 + min(n.servers, max(2, room.H/7)))
	p.advice = room.CutBottom(min(n.advice, room.H-leastChartRows))
	wide := room.W >= wideScreen

	under := 0
	if !wide && n.gauges > 0 && room.H >= 28 {
		under = gaugeRows
	}
	share := 58
	if wide {
		share = 52
	}
	rows := max(leastChartRows, min((room.H-under)*share/100, mostChartRows))
	if room.H-rows < leastRequestRows {
		rows = room.H
	}
	p.chart = room.CutTop(rows)
	if p.chart.W >= sideScreen {
		p.side = p.chart.CutRight(max(29, min(p.chart.W/3, 50)))
	}
	switch {
	case wide && n.gauges > 0:
		p.gauges = p.chart.CutRight(room.W / 5).Rows(max(1, min(n.gauges, rows/(gaugeRows-1))))
	case under > 0:
		p.gauges = gaugeRow(room.CutTop(under), p.side.W, n.gauges)
	}
	if wide && n.events && room.H > 0 {
		p.events = room.CutRight(room.W * 3 / 10)
	}
	p.requests = room
	return p
}

// gaugeRow shares a row among up to n small charts, of which the last stands under the side panel.
func gaugeRow(row draw.Rect, sideWidth, n int) []draw.Rect {
	if n == 1 || sideWidth == 0 {
		return row.Columns(min(n, row.W/gaugeWidth))
	}
	last := row.CutRight(sideWidth)
	return append(row.Columns(max(1, min(n-1, (row.W+4)/gaugeWidth))), last)
}

// chartParts are the parts of the large chart's panel. Decode and prompt have the same columns.
type chartParts struct{ scale, decode, divider, promptScale, prompt, times draw.Rect }

func chartPlaces(panel draw.Rect, withPrompt bool) chartParts {
	const scaleWidth = 6
	var p chartParts
	inside := panel.Inset(1, 1)
	inside.CutRight(1)
	if withPrompt {
		p.prompt = inside.CutBottom(max(1, min((inside.H-2)/3, 6)))
		p.promptScale = p.prompt.CutLeft(scaleWidth)
		p.divider = panel.Row(inside.CutBottom(1).Y - panel.Y)
	}
	p.scale = inside.CutLeft(scaleWidth)
	p.decode = inside
	p.times = draw.Rect{X: inside.X, Y: panel.Y + panel.H - 1, W: inside.W + 1, H: 1}
	return p
}
