package replay

import (
	"fmt"
	"strings"
	"time"
)

// Moment reads a user's name for a moment of a recording: a time since its
// first or, if negative, before its last; a date and time; or the latest such time of day.
func Moment(s string, first, last time.Time) (time.Time, error) {
	s = strings.TrimSpace(s)
	t, ok := Clock(s, last)
	if ok && !strings.Contains(s, "-") && first.Sub(t) >= time.Minute {
		return t, fmt.Errorf("%s is not in the recording, which is from %s to %s", s, first.Local().Format(time.DateTime), last.Local().Format(time.DateTime))
	}
	if d, err := time.ParseDuration(s); err == nil {
		t, ok = first.Add(d), true
		if d < 0 {
			t = last.Add(d)
		}
	}
	switch {
	case !ok:
		return t, fmt.Errorf(`%q is no moment: write 03:00, "2026-12-25 03:00", 90s or -10m`, s)
	case t.After(last) && !last.IsZero():
		return t, fmt.Errorf("%s is past the recording's end, %s", s, last.Local().Format(time.DateTime))
	}
	return t, nil
}

// Clock reads a date and time, or a time of day as the latest such up to last.
func Clock(s string, last time.Time) (time.Time, bool) {
	last = last.Local()
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, s, time.Local); err == nil {
			return t, true
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, s); err == nil {
			t := time.Date(last.Year(), last.Month(), last.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, time.Local)
			if t.After(last) {
				t = t.AddDate(0, 0, -1)
			}
			return t, true
		}
	}
	return time.Time{}, false
}
