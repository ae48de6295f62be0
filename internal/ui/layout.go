package ui

// The smallest screen that is drawn.
const minWidth, minHeight = 60, 16

// minGaugeWidth leaves room for a title and its figure.
const minGaugeWidth = 25

// sparkRows is how many of needs.slots are for a sparkline.
const sparkRows = 2

// sideWidth is the least width at which the chart has panels beside it.
const sideWidth = 76

// eventsHeight is the least height at which events get a panel.
const eventsHeight = 34

func headerRoom(h int) int { return max(2, h/7) }

// needs is what there is to show, in rows unless said otherwise.
type needs struct {
	header, banner, servers, advice, notice int
	// slots and facts are the content of the panels beside the chart.
	slots, facts int
	// gauges counts the small panels.
	gauges int
	events int
	sweep  int
}

// places says where each part goes; one with no height is left out.
type places struct {
	header, banner, table, chart, slots, facts, sweep, events, advice, footer rect
	gauges                                                                    []rect
}

// layout shares out a screen. The table and the chart come first, then a sweep,
// the gauges and the events; the chart takes what is left.
func layout(w, h int, n needs) (p places) {
	const minChart = 7
	footer := max(1, n.notice)
	left := h - footer
	take := func(rows, keep int) int {
		rows = max(0, min(rows, left-keep))
		left -= rows
		return rows
	}
	header := take(min(n.header, headerRoom(h)), 0)
	banner := take(n.banner, 0)
	table := take(1+min(n.servers, max(3, h*3/10)), minChart)
	advice := take(n.advice, minChart)
	// A tall screen has a blank row over the table, and a taller one under it too.
	above, below := take(min(h/30, 1), minChart), take(min(h/38, 1), minChart)
	boxed := func(rows, least, keep int) int {
		if left-keep < least {
			return 0
		}
		return take(max(rows, least), keep)
	}
	var sweep, gauges, events int
	if n.sweep > 0 {
		sweep = boxed(n.sweep+2, 3, minChart-2)
	}
	if n.events > 0 && h >= eventsHeight {
		events = boxed(2+min(n.events, h/10), 3, 2*minChart+4)
	}
	if n.gauges > 0 {
		gauges = boxed(min(left*3/10, 16), 4, minChart+1)
	}

	y := 0
	next := func(rows int) rect {
		y += rows
		return rect{0, y - rows, w, rows}
	}
	p.header, p.banner = next(header), next(banner)
	y += above
	p.table = next(table)
	y += below
	p.chart = next(left)
	p.beside(n)
	p.sweep = next(sweep)
	if row := next(gauges); gauges > 0 {
		p.gauges = gaugeRow(row, p.chart.w, n.gauges)
	}
	p.events, p.advice, p.footer = next(events), next(advice), next(footer)
	return p
}

// beside gives the right of the chart's room to the slots, and under them the facts.
func (p *places) beside(n needs) {
	if p.chart.w < sideWidth || n.slots+n.facts == 0 {
		return
	}
	w := min(max(p.chart.w/3, 29), 62)
	p.chart.w -= w
	side := rect{p.chart.w, p.chart.y, w, p.chart.h}
	switch slots := n.slots + 2; {
	case n.slots == 0:
		p.facts = side
	case n.facts == 0 || side.h-slots+sparkRows < 4:
		p.slots = side
	default:
		// The slots' sparkline gives way before the facts do.
		slots = max(min(slots, max(side.h-5, slots-sparkRows)), side.h-n.facts-2)
		p.slots = rect{side.x, side.y, w, slots}
		p.facts = rect{side.x, side.y + slots, w, side.h - slots}
	}
}

// gaugeRow shares a row among up to n gauges, with one edge under the chart's.
func gaugeRow(r rect, chartWidth, n int) []rect {
	if n == 1 || chartWidth == r.w {
		return columns(r, min(n, r.w/minGaugeWidth))
	}
	left, right := rect{0, r.y, chartWidth, r.h}, rect{chartWidth, r.y, r.w - chartWidth, r.h}
	under := min(n-1, left.w/minGaugeWidth)
	return append(columns(left, under), columns(right, min(n-under, right.w/minGaugeWidth))...)
}

func columns(r rect, n int) []rect {
	parts := make([]rect, n)
	for i := range parts {
		from, to := r.w*i/n, r.w*(i+1)/n
		parts[i] = rect{r.x + from, r.y, to - from, r.h}
	}
	return parts
}
