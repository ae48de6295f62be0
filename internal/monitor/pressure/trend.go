// Package pressure tells when memory is on its way to a limit, and when a server thrashes.
package pressure

import (
	"slices"
	"time"
)

const (
	// Readings closer together than this add nothing.
	spacing = 900 * time.Millisecond
	// A trend is carried forward this many times its own length, and no further.
	reach = 12
	// Growth of less than this share of all there is counts as noise.
	noise = 0.01
)

// windows are the lengths of trend looked for: a rush, and growth by a step with each request.
var windows = [...]time.Duration{4 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute}

type point struct {
	at    time.Duration
	bytes int64
}

// Trend follows an amount of memory. Its zero value is ready.
type Trend struct{ points []point }

// Add takes a reading.
func (t *Trend) Add(at time.Duration, bytes int64) {
	n := len(t.points)
	if n > 0 && at < t.points[n-1].at {
		t.points = nil
	} else if n > 0 && at-t.points[n-1].at < spacing {
		return
	}
	if len(t.points) > 4 && at-t.points[1].at > windows[len(windows)-1] {
		t.points = slices.Delete(t.points, 0, 1)
	}
	t.points = append(t.points, point{at, bytes})
}

// Forecast is how memory grows, and how long its room will last.
type Forecast struct {
	BytesPerSecond float64
	Left           time.Duration
}

// Forecast reports false unless memory grows steadily, and will soon take the room that is left of total.
func (t *Trend) Forecast(room, total int64) (Forecast, bool) {
	for _, window := range windows {
		if rate, span, ok := t.steady(window, float64(total)*noise); ok {
			if left := float64(max(room, 0)) / rate; left < reach*span.Seconds() {
				return Forecast{rate, time.Duration(left * float64(time.Second))}, true
			}
		}
	}
	return Forecast{}, false
}

// steady wants growth in each third of the window, so that one step, as of a model's load, is no trend.
func (t *Trend) steady(window time.Duration, least float64) (rate float64, span time.Duration, ok bool) {
	last := len(t.points) - 1
	if last < 3 {
		return 0, 0, false
	}
	first := last - 3
	for first > 0 && t.points[last].at-t.points[first-1].at <= window {
		first--
	}
	grown := float64(t.points[last].bytes - t.points[first].bytes)
	if grown <= least {
		return 0, 0, false
	}
	for third := range 3 {
		from, to := t.points[first+(last-first)*third/3], t.points[first+(last-first)*(third+1)/3]
		if float64(to.bytes-from.bytes) < grown/8 {
			return 0, 0, false
		}
	}
	span = t.points[last].at - t.points[first].at
	return grown / span.Seconds(), span, true
}
