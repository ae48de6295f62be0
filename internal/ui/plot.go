package ui

import (
	"math"
	"slices"
	"strings"

	"github.com/guptarohit/asciigraph"

	"llmtop/internal/monitor/timeline"
)

func peak(values []timeline.Range) (most float64, known bool) {
	for _, v := range values {
		most, known = max(most, v.Max), known || v.Known
	}
	return most, known
}

func newestKnown(values []timeline.Range) timeline.Range {
	for _, v := range slices.Backward(values) {
		if v.Known {
			return v
		}
	}
	return timeline.Range{}
}

// roundUp gives the next number that reads well on an axis.
func roundUp(v float64) float64 { return roundUpTo(v, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8) }

func roundUpTo(v float64, digits ...float64) float64 {
	if !(v > 0) || math.IsInf(v, 0) {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(v)))
	for _, m := range digits {
		if m*unit >= v {
			return m * unit
		}
	}
	return 10 * unit
}

// level is the row of a value, counted from the bottom of an area that reaches top.
func (a area) level(v, top float64) float64 {
	if !(v > 0 && top > 0) {
		return 0
	}
	return math.Round(min(v/top, 1) * float64(a.h-1))
}

// trace draws the maxima as a line. Each column leads from one value to the next,
// so it takes one value more than the area is wide.
func (a area) trace(values []timeline.Range, top float64, hue ink, dashed bool) {
	if _, known := peak(values); !known || a.h < 2 {
		return
	}
	// asciigraph gets finite whole rows between fixed bounds, and nothing to resample.
	// Its work grows with its height, so the bounds are those of the rows that the line reaches.
	rows := make([]float64, len(values))
	low, high := float64(a.h-2), 1.0
	for i, v := range values {
		rows[i] = math.NaN()
		if v.Known {
			rows[i] = a.level(v.Max, top)
			low, high = min(low, rows[i]), max(high, rows[i])
		}
	}
	high = max(high, low+1)
	chars := asciigraph.CharSet{StartCap: "─", EndCap: " "}
	if dashed {
		chars.Horizontal, chars.StartCap, chars.VerticalLine = "╌", "╌", "┊"
	}
	plot := asciigraph.Plot(rows, asciigraph.Height(int(high-low)), asciigraph.LowerBound(low), asciigraph.UpperBound(high),
		asciigraph.SeriesChars(chars), asciigraph.Offset(2), asciigraph.YAxisValueFormatter(func(float64) string { return "" }))
	y := a.h - 1 - int(high)
	for row := range strings.SplitSeq(plot, "\n") {
		x := -2 // its own label and axis
		for _, r := range row {
			if r != ' ' {
				a.put(x, y, r, hue)
			}
			x++
		}
		y++
	}
}

// graph draws a line with shade beneath it, up to the minima: where the shade
// stops short of the line, the figure moved within that column.
func (a area) graph(values []timeline.Range, top float64, hue ink) {
	for x, v := range values[1:] {
		if v.Known {
			for y := range int(a.level(v.Min, top)) {
				a.put(x, a.h-1-y, '·', hue.shade())
			}
		}
	}
	a.trace(values, top, hue, false)
}

// bars draws the maxima as columns in eighths of a row. Zero is a dim line and a gap is empty.
func (a area) bars(values []timeline.Range, top float64, past, newest ink) {
	for x, v := range values {
		if !v.Known {
			continue
		}
		if v.Max == 0 || !(top > 0) {
			a.put(x, a.h-1, '▁', border)
			continue
		}
		i := past
		if x == len(values)-1 {
			i = newest
		}
		eighths := max(1, int(math.Round(min(v.Max/top, 1)*float64(8*a.h-1))))
		for y := a.h - 1; eighths > 0; y, eighths = y-1, eighths-8 {
			a.put(x, y, '▁'+rune(min(eighths, 8)-1), i)
		}
	}
}

// spark draws a small graph. A top that is a limit is ruled, and only a value that has all but reached it touches it.
func (a area) spark(values []timeline.Range, top float64, limit bool, hue ink) {
	if limit {
		a.row(0).fill('╌', border)
		under := top * float64(a.h-2) / float64(a.h-1)
		for i, v := range values {
			if v.Max < 0.97*top {
				values[i].Min, values[i].Max = min(v.Min, under), min(v.Max, under)
			}
		}
	}
	a.graph(values, top, hue)
}

// scale writes what the top row stands for at its left, if the line leaves room there.
func (a area) scale(top string) {
	for x := range width(top) + 1 {
		if r := a.at(x, 0); r != ' ' && r != '╌' {
			return
		}
	}
	a.write(0, 0, say(faint, top+" "))
}
