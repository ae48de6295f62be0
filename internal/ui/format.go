package ui

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/units"
)

const unknown = units.Unknown

type number interface{ int64 | float64 }

// figure formats a value that may be unknown.
func figure[T number](v *T, format func(float64) string) string {
	if v == nil {
		return unknown
	}
	return format(float64(*v))
}

// estimate is figure, marked where the server's entry lists the JSON key as an estimate.
func estimate[T number](s *monitor.Server, key monitor.Figure, v *T, format func(float64) string) string {
	if v != nil && *v != 0 && slices.Contains(s.Estimated, key) {
		return "~" + figure(v, format)
	}
	return figure(v, format)
}

// fact is a figure between words, or nothing when the figure is unknown.
func fact(before, figure, after string) line {
	if figure == unknown {
		return nil
	}
	return line{{dim, before}, {plain, figure}, {dim, after}}
}

// share is a part of a whole, or 0 when either is unknown.
func share(part, whole *int64) float64 {
	if part == nil || maybe.Or(whole, 0) <= 0 {
		return 0
	}
	return float64(*part) / float64(*whole)
}

func decimals(v float64, n int) string { return strconv.FormatFloat(v, 'f', n, 64) }
func whole(v float64) string           { return decimals(v, 0) }
func percent(v float64) string         { return whole(v) + "%" }
func fraction(v float64) string        { return percent(100 * v) }

func rate(v float64) string {
	switch {
	case v == 0:
		return "0"
	case v < 0.995:
		return decimals(v, 2)
	case v < 99.95:
		return decimals(v, 1)
	case v < 9999.5:
		return whole(v)
	}
	return count(v)
}

func count(v float64) string {
	if v < 999.5 {
		return whole(v)
	}
	unit := 0
	for v /= 1000; v >= 999.5 && unit < 3; v /= 1000 {
		unit++
	}
	return strings.TrimSuffix(threeDigits(v), ".0") + "kMGT"[unit:unit+1]
}

// contextSize gives 8192 as 8k, as people say it.
func contextSize(v float64) string {
	if n := int64(v); n > 0 && n%1024 == 0 {
		return whole(v/1024) + "k"
	}
	return count(v)
}

// inUnitOf counts tokens as contextSize counts a context, so that 8100 of 8192 is not 8.1k of 8k.
func inUnitOf(context int64) func(float64) string {
	return func(v float64) string {
		if context%1024 != 0 || v < 999.5 {
			return count(v)
		}
		return strings.TrimSuffix(threeDigits(v/1024), ".0") + "k"
	}
}

func threeDigits(v float64) string {
	if v < 99.95 {
		return decimals(v, 1)
	}
	return whole(v)
}

const mib, gib = 1 << 20, 1 << 30

func size(v float64) string {
	switch {
	case v == 0:
		return "0"
	case v < 999.5*mib:
		return whole(v/mib) + " MiB"
	}
	return threeDigits(v/gib) + " GiB"
}

// sizeOf gives a part of a whole in the whole's unit: 21.3/62.7 GiB.
func sizeOf(part, total *int64) string {
	switch {
	case part == nil || total == nil:
		return figure(part, size)
	case float64(*total) < 999.5*mib:
		return whole(float64(*part)/mib) + "/" + size(float64(*total))
	}
	return threeDigits(float64(*part)/gib) + "/" + size(float64(*total))
}

func millis(v float64) string {
	if v < 999.5 {
		return whole(v) + " ms"
	}
	return threeDigits(v/1000) + " s"
}

// brief gives a duration in its two largest units: 45s, 2m30s, 3h, 2d4h.
func brief(d time.Duration) string {
	s := int64(d.Round(time.Second) / time.Second)
	for _, u := range []struct {
		large, small int64
		names        string
	}{{86400, 3600, "dh"}, {3600, 60, "hm"}, {60, 1, "ms"}} {
		switch rest := s % u.large / u.small; {
		case s < u.large:
		case rest == 0:
			return fmt.Sprintf("%d%c", s/u.large, u.names[0])
		default:
			return fmt.Sprintf("%d%c%d%c", s/u.large, u.names[0], rest, u.names[1])
		}
	}
	return fmt.Sprintf("%ds", s)
}

// ago gives an age coarsely, so that it seldom needs drawing again.
func ago(t, now time.Time) string {
	switch d := now.Sub(t); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return brief(d.Truncate(time.Minute)) + " ago"
	case d < 48*time.Hour:
		return whole(d.Hours()) + "h ago"
	default:
		return whole(d.Hours()/24) + " days ago"
	}
}

// clock gives a time of day, with its date when that is not now's.
func clock(t, now time.Time) string {
	t, now = t.Local(), now.Local()
	if t.YearDay() != now.YearDay() || t.Year() != now.Year() {
		return t.Format("Jan 2 15:04:05")
	}
	return t.Format(time.TimeOnly)
}
