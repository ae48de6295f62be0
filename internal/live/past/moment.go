package past

import (
	"fmt"
	"strings"
	"time"
)

// Moment reads a user's name for a moment of a recording: a time since its
// first or, if negative, before its last; a date and time; or the latest such time of day.
func Moment(s string, first, last time.Time) (time.Time, error) {
	t, ok := parseMoment(strings.TrimSpace(s), first, last.Local())
	switch {
	case !ok:
		return t, fmt.Errorf(`%q is no moment: write 03:00, "2026-12-25 03:00", 90s or -10m`, s)
	case t.After(last) && !last.IsZero():
		return t, fmt.Errorf("%s is past the recording's end, %s", s, last.Local().Format(time.DateTime))
	}
	return t, nil
}

func parseMoment(s string, first, last time.Time) (time.Time, bool) {
	if d, err := time.ParseDuration(s); err == nil {
		if d < 0 {
			return last.Add(d), true
		}
		return first.Add(d), true
	}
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
