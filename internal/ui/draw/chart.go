package draw

import (
	"math"
	"strings"

	"github.com/guptarohit/asciigraph"

	"llmtop/internal/monitor/timeline"
)

// A chart's values are one more than its columns: each column leads from one value to the next.

const (
	brailleBlank = '\u2800'
	// dotRows is how many dots high a braille character is.
	dotRows = 4
)

// leftDots and rightDots fill a braille character's two columns from the bottom, by 0 to 4 dots.
var (
	leftDots  = [dotRows + 1]rune{0, 0x40, 0x44, 0x46, 0x47}
	rightDots = [dotRows + 1]rune{0, 0x80, 0xa0, 0xb0, 0xb8}
)

func isBraille(r rune) bool { return r >= brailleBlank && r <= brailleBlank+0xff }

// Peak is the greatest of some values, and whether any is known.
func Peak(values []timeline.Range) (most float64, known bool) {
	for _, v := range values {
		most = max(most, v.Max)
		known = known || v.Known
	}
	return most, known
}

// RoundUp gives the next number that reads well at the top of a chart. The steps are wide, so that it seldom changes.
func RoundUp(v float64) float64 { return roundUpTo(v, 1, 1.5, 2, 3, 4, 5, 6, 8) }

func roundUpTo(v float64, digits ...float64) float64 {
	if !(v > 0) || math.IsInf(v, 0) {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(v)))
	for _, digit := range digits {
		if digit*unit >= v {
			return digit * unit
		}
	}
	return 10 * unit
}

// Area draws a filled chart of the maxima, brighter toward the top. Zero is a dim baseline, and a gap is empty.
func (c *Canvas) Area(r Rect, values []timeline.Range, top float64, hue Ink) {
	dots := func(v float64) int { return cellsOf(r.H*dotRows, v/top) }
	for x, v := range values[1:] {
		if !v.Known {
			continue
		}
		right := dots(v.Max)
		if right == 0 {
			c.Put(r, x, r.H-1, brailleBlank|leftDots[1]|rightDots[1], Border)
			continue
		}
		left := right
		if values[x].Max > 0 {
			left = dots((values[x].Max + v.Max) / 2)
		}
		for row := 0; row*dotRows < max(left, right); row++ {
			below := row * dotRows
			char := brailleBlank | leftDots[max(0, min(left-below, dotRows))] | rightDots[max(0, min(right-below, dotRows))]
			c.Put(r, x, r.H-1-row, char, hue.Shade(shadeAt(row, r.H)))
		}
	}
}

// shadeAt is the shade of a chart's row, counted from the bottom.
func shadeAt(row, rows int) int {
	if rows < shades {
		return rows - row
	}
	return (rows - 1 - row) * shades / rows
}

// RowOf is the row of r in which a line at some value runs, counted from the top.
func RowOf(r Rect, v, top float64) int {
	if !(v > 0 && top > 0) {
		return r.H - 1
	}
	return r.H - 1 - int(math.Round(min(v/top, 1)*float64(r.H-1)))
}

// Curve draws the maxima as a line, filled up to the minima: where the fill stops
// short of the line, the figure moved within that column.
func (c *Canvas) Curve(r Rect, values []timeline.Range, top float64, hue Ink) {
	for x, v := range values[1:] {
		if !v.Known {
			continue
		}
		for y := RowOf(r, min(v.Min, values[x].Max), top) + 1; y < r.H; y++ {
			c.Put(r, x, y, '⣿', hue.Shade(1+y*(shades-1)/r.H))
		}
	}
	c.trace(r, values, top, hue, asciigraph.CharSet{StartCap: "─", EndCap: " "})
}

// Dashed draws a limit that changes with time, as level stretches: risers and corners would look like wiring.
func (c *Canvas) Dashed(r Rect, values []timeline.Range, top float64, hue Ink) {
	c.trace(r, values, top, hue, asciigraph.CharSet{
		Horizontal: "╌", StartCap: "╌", ArcDownRight: "╌", ArcUpRight: "╌",
		EndCap: " ", VerticalLine: " ", ArcDownLeft: " ", ArcUpLeft: " ",
	})
}

func (c *Canvas) trace(r Rect, values []timeline.Range, top float64, hue Ink, chars asciigraph.CharSet) {
	_, known := Peak(values)
	if !known || r.H < 2 {
		return
	}
	// asciigraph gets whole rows between fixed bounds, and nothing to resample.
	// Its work grows with its height, so the bounds are those of the rows that the line reaches.
	levels := make([]float64, len(values))
	low, high := float64(r.H-2), 1.0
	for i, v := range values {
		levels[i] = math.NaN()
		if v.Known {
			levels[i] = float64(r.H - 1 - RowOf(r, v.Max, top))
			low, high = min(low, levels[i]), max(high, levels[i])
		}
	}
	high = max(high, low+1)
	const ownAxis = 2
	plot := asciigraph.Plot(levels,
		asciigraph.Height(int(high-low)), asciigraph.LowerBound(low), asciigraph.UpperBound(high),
		asciigraph.SeriesChars(chars), asciigraph.Offset(ownAxis),
		asciigraph.YAxisValueFormatter(func(float64) string { return "" }))
	y := r.H - 1 - int(high)
	for row := range strings.SplitSeq(plot, "\n") {
		x := -ownAxis
		for _, char := range row {
			if char != ' ' {
				c.Put(r, x, y, char, hue)
			}
			x++
		}
		y++
	}
}

// Scale labels the rows of a line chart in round steps, spaced so that its top is as
// little over most as can be. It returns the top.
func (c *Canvas) Scale(r Rect, most float64, format func(float64) string) (top float64) {
	rows := max(r.H-1, 1)
	every, step := 0, 0.0
	for apart := min(2, rows); apart <= min(rows, 5); apart++ {
		candidate := roundUpTo(most*float64(apart)/float64(rows), 1, 2, 2.5, 4, 5)
		reach := candidate * float64(rows) / float64(apart)
		if every == 0 || reach < top {
			every, step, top = apart, candidate, reach
		}
	}
	for i := 0; i < r.H; i += every {
		c.WriteRight(r.Row(r.H-1-i), Say(Faint, format(step*float64(i/every))+" "))
	}
	return top
}
