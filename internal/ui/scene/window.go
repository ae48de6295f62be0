package scene

import (
	"time"

	"llmtop/internal/monitor/timeline"
)

// steps are the zoom levels, as the time in one of a chart's columns. Each is
// a whole number of the timeline's buckets at the age that it shows.
var steps = [...]time.Duration{
	time.Second, 2 * time.Second, 10 * time.Second, 30 * time.Second,
	2 * time.Minute, 4 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour,
}

// Window is the stretch of time that the charts show.
type Window struct {
	// Columns is the width of the open view's main chart.
	Columns int
	// Cursor is the moment that is read out, and end the right edge. Both are zero while the charts follow the present.
	Cursor, end time.Time
	zoom        int
}

// Step is the time in one column of the main chart.
func (w *Window) Step() time.Duration { return steps[w.zoom] }

// Span is the time in all of it.
func (w *Window) Span() time.Duration { return w.Step() * time.Duration(w.Columns) }

// Scrolled is true while there is a cursor.
func (w *Window) Scrolled() bool { return !w.Cursor.IsZero() }

func (w *Window) follow() { w.Cursor, w.end = time.Time{}, time.Time{} }

func (w *Window) centre(at, now time.Time) {
	w.Cursor, w.end = at, at.Add(w.Span()/2)
	if w.end.After(now) {
		w.end = now
	}
}

// Zoom goes in, or with a positive number out, as far as the first level that shows a whole day.
func (s *Scene) Zoom(levels int) {
	w := &s.Window
	if levels > 0 && w.Span() >= 24*time.Hour {
		return
	}
	w.zoom = min(max(w.zoom+levels, 0), len(steps)-1)
	if w.Scrolled() {
		w.centre(w.Cursor, s.Now())
	}
}

// Scroll takes the cursor some columns on, pushing the edges. Past the present, the charts follow it again.
func (s *Scene) Scroll(columns int) {
	w, oldest := &s.Window, s.Past.Start()
	if oldest.IsZero() {
		return
	}
	if !w.Scrolled() {
		w.Cursor, w.end = s.Now(), s.Now()
	}
	w.Cursor = w.Cursor.Add(w.Step() * time.Duration(columns))
	if w.Cursor.Before(oldest) {
		w.Cursor = oldest
	}
	reach := w.Span() - w.Step()
	switch {
	case !w.Cursor.Before(s.Now()):
		w.follow()
	case w.end.Sub(w.Cursor) > reach:
		w.end = w.Cursor.Add(reach)
	case w.Cursor.After(w.end):
		w.end = w.Cursor
	}
}

// Point puts the cursor on a moment that is in view. The charts hold still.
func (s *Scene) Point(at time.Time) {
	w := &s.Window
	if !w.Scrolled() {
		w.end = s.Now()
	}
	w.Cursor = at
}

// CentreOn centres the charts on a moment, as close as there are readings for. With detail, that is any zoom.
func (s *Scene) CentreOn(at time.Time, detail bool) {
	w := &s.Window
	w.zoom = 0
	for !detail && w.zoom < len(steps)-1 && w.Step() < timeline.Resolution(s.Now().Sub(at)) {
		w.zoom++
	}
	w.centre(at, s.Now())
}

// Axis ties columns to time. Columns begin at multiples of the step, so that a
// chart moves by whole columns and its past keeps its shape.
type Axis struct {
	End     time.Time
	Step    time.Duration
	Columns int
}

func columnEnd(t time.Time, step time.Duration) time.Time {
	seconds := int64(step / time.Second)
	return time.Unix((t.Unix()/seconds+1)*seconds, 0)
}

// Axis spreads about the main chart's span over some columns.
func (s *Scene) Axis(columns int) Axis {
	w, end := &s.Window, s.Now()
	if w.Scrolled() {
		end = w.end
	}
	columns = max(columns, 1)
	step := w.Step() * time.Duration(max(1, (w.Columns+columns/3)/columns))
	return Axis{columnEnd(end, step), step, columns}
}

// Column is where a moment is. Outside the axis, it is negative or past the last.
func (x Axis) Column(t time.Time) int {
	return x.Columns - 1 - int(x.End.Sub(columnEnd(t, x.Step))/x.Step)
}

// Start is when a column begins.
func (x Axis) Start(column int) time.Time {
	return x.End.Add(-x.Step * time.Duration(x.Columns-column))
}

// Read gives the values for an axis, after one from just before it.
func (s *Scene) Read(key timeline.Key, metric timeline.Metric, x Axis) []timeline.Range {
	values := s.Past.Read(key, metric, x.End, x.Step, x.Columns+1)
	d := s.Detail
	if d.Timeline == nil || !s.Window.Scrolled() {
		return values
	}
	for i, v := range d.Timeline.Read(key, metric, x.End, x.Step, x.Columns+1) {
		covered := !x.Start(i-1).Before(d.From) && !x.Start(i).After(d.To)
		if covered && v.Known {
			values[i] = v
		}
	}
	return values
}

// AtCursor is a figure in the cursor's column.
func (s *Scene) AtCursor(key timeline.Key, metric timeline.Metric) timeline.Range {
	step := s.Window.Step()
	return s.Read(key, metric, Axis{columnEnd(s.Window.Cursor, step), step, 1})[1]
}

// Detail is a stretch of the past read again from the recordings, where the timeline has grown coarse.
type Detail struct {
	From, To time.Time
	Timeline *timeline.Timeline
}

// WantedDetail is the stretch to read for the window, if that is too old for its zoom and is not at hand.
func (s *Scene) WantedDetail() (d Detail, wanted bool) {
	const longest = 2 * time.Hour
	w := &s.Window
	if !w.Scrolled() || w.Span() > longest {
		return d, false
	}
	from := w.end.Add(-w.Span())
	fineEnough := func(newest time.Time) bool { return timeline.Resolution(newest.Sub(from)) <= w.Step() }
	atHand := !from.Before(s.Detail.From) && !w.end.After(s.Detail.To) && fineEnough(s.Detail.To)
	if atHand || fineEnough(s.Latest.Time) {
		return d, false
	}
	margin := w.Span() / 2
	if timeline.Resolution(w.Span()+2*margin) > w.Step() {
		margin = 0
	}
	return Detail{From: from.Add(-margin), To: w.end.Add(margin)}, true
}
