package ui

import (
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/timeline"
)

// steps are the zoom levels, as the time in one of the chart's columns. Each is
// a whole number of the timeline's buckets at the age that it shows.
var steps = [...]time.Duration{
	time.Second, 2 * time.Second, 10 * time.Second, 30 * time.Second,
	2 * time.Minute, 4 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour,
}

// window is the stretch of time that the charts show.
type window struct {
	zoom int
	// columns is the chart's width when it was last drawn.
	columns int
	// cursor is the moment read out, and end the right edge; both are zero while the charts follow the present.
	cursor, end time.Time
}

func (w *window) step() time.Duration { return steps[w.zoom] }
func (w *window) span() time.Duration { return w.step() * time.Duration(w.columns) }
func (w *window) scrolled() bool      { return !w.cursor.IsZero() }

// zoomBy goes out as far as the first level that shows a whole day.
func (w *window) zoomBy(levels int, now time.Time) {
	if levels > 0 && w.span() >= 24*time.Hour {
		return
	}
	w.zoom = min(max(w.zoom+levels, 0), len(steps)-1)
	if w.scrolled() {
		w.centre(w.cursor, now)
	}
}

func (w *window) centre(at, now time.Time) {
	w.cursor, w.end = at, at.Add(w.span()/2)
	if w.end.After(now) {
		w.end = now
	}
}

// move takes the cursor some columns on, pushing the edges. Past the present, the charts follow it again.
func (w *window) move(columns int, oldest, now time.Time) {
	if !w.scrolled() {
		w.cursor, w.end = now, now
	}
	w.cursor = w.cursor.Add(w.step() * time.Duration(columns))
	if w.cursor.Before(oldest) {
		w.cursor = oldest
	}
	if reach := w.span() - w.step(); w.end.Sub(w.cursor) > reach {
		w.end = w.cursor.Add(reach)
	} else if w.cursor.After(w.end) {
		w.end = w.cursor
	}
	if !w.cursor.Before(now) {
		w.follow()
	}
}

func (w *window) follow() { w.cursor, w.end = time.Time{}, time.Time{} }

// axis ties columns to time. Columns begin at multiples of the step, so that a
// chart moves by whole columns and its past keeps its shape.
type axis struct {
	end     time.Time
	step    time.Duration
	columns int
}

func columnEnd(t time.Time, step time.Duration) time.Time {
	seconds := int64(step / time.Second)
	return time.Unix((t.Unix()/seconds+1)*seconds, 0)
}

// axis spreads about the chart's span over some columns.
func (w *window) axis(columns int, now time.Time) axis {
	if w.scrolled() {
		now = w.end
	}
	step := w.step() * time.Duration(max(1, (w.columns+columns*2/3)/max(columns, 1)))
	return axis{columnEnd(now, step), step, columns}
}

// column is where a moment is; outside the axis, it is negative or past the last.
func (x axis) column(t time.Time) int {
	return x.columns - 1 - int(x.end.Sub(columnEnd(t, x.step))/x.step)
}

func (x axis) start(column int) time.Time {
	return x.end.Add(-x.step * time.Duration(x.columns-column))
}

// read gives the selected entry's values for an axis, after one from just before it.
func (m *model) read(metric timeline.Metric, x axis) []timeline.Range {
	return m.readOf(m.table.selected, metric, x)
}

func (m *model) readOf(k timeline.Key, metric timeline.Metric, x axis) []timeline.Range {
	values := m.past.Read(k, metric, x.end, x.step, x.columns+1)
	if d := m.detail; d.line != nil && m.window.scrolled() {
		for i, v := range d.line.Read(k, metric, x.end, x.step, x.columns+1) {
			if from := x.start(i - 1); !from.Before(d.from) && !from.Add(x.step).After(d.to) && v.Known {
				values[i] = v
			}
		}
	}
	return values
}

// readOut is a figure at the cursor: a range where it moved within the column.
func (m *model) readOut(metric timeline.Metric, format func(float64) string) string {
	step := m.window.step()
	v := m.read(metric, axis{columnEnd(m.window.cursor, step), step, 1})[1]
	switch {
	case !v.Known:
		return unknown
	case format(v.Min) == format(v.Max):
		return format(v.Max)
	}
	return format(v.Min) + "–" + format(v.Max)
}

// recent is the newest reading of the last five minutes, if there is one.
func (m *model) recent(k timeline.Key, metric timeline.Metric) *float64 {
	return maybe.NonZero(newestKnown(m.past.Read(k, metric, columnEnd(m.shown.Time, time.Second), time.Second, 300)).Max)
}
