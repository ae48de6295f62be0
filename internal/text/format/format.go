// Package format writes figures for people, so that a size or a time reads the same on the screen,
// in a message and in a report.
package format

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/maybe"
)

// Unknown stands for a figure that is not known.
const Unknown = "–"

// Sizes in bytes.
const (
	MiB = 1 << 20
	GiB = 1 << 30
)

// Numeric is what figures are kept as.
type Numeric interface{ ~int | ~int64 | ~float64 }

// Figure writes a value that may be unknown.
func Figure[T Numeric](v *T, format func(float64) string) string {
	if v == nil {
		return Unknown
	}
	return format(float64(*v))
}

// Marked is Figure, with "~" before an estimate other than zero.
func Marked[T Numeric](v *T, estimated bool, format func(float64) string) string {
	if estimated && maybe.Or(v, 0) != 0 {
		return "~" + Figure(v, format)
	}
	return Figure(v, format)
}

// With puts words after a figure, unless it is unknown.
func With(figure, words string) string {
	if figure == Unknown {
		return Unknown
	}
	return figure + words
}

// Share is a part of a whole, or 0 when either is unknown.
func Share(part, whole *int64) float64 {
	if part == nil || maybe.Or(whole, 0) <= 0 {
		return 0
	}
	return float64(*part) / float64(*whole)
}

func decimals(v float64, n int) string { return strconv.FormatFloat(v, 'f', n, 64) }

func threeDigits(v float64) string {
	if v < 99.95 {
		return decimals(v, 1)
	}
	return Whole(v)
}

// Whole has no decimals.
func Whole[T Numeric](v T) string {
	if count, ok := any(v).(int64); ok {
		return strconv.FormatInt(count, 10) // a float64 cannot hold all of them
	}
	return decimals(float64(v), 0)
}

// Number keeps three digits, or all before the point.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 1e9:
		return fmt.Sprintf("%.3g", v)
	case size >= 99.95 || v == 0:
		return fmt.Sprintf("%.0f", v)
	case size >= 9.995:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

// Percent takes 0 to 100.
func Percent(v float64) string { return Whole(v) + "%" }

// Fraction takes 0 to 1, and writes a percentage.
func Fraction(v float64) string { return Percent(100 * v) }

// Watts writes a power.
func Watts(v float64) string { return Whole(v) + " W" }

// Energy takes watt-hours.
func Energy(wh float64) string {
	if wh < 99.5 {
		return Whole(wh) + " Wh"
	}
	return threeDigits(wh/1000) + " kWh"
}

// Rate has about three digits.
func Rate(v float64) string {
	switch {
	case v == 0:
		return "0"
	case v < 0.995:
		return decimals(v, 2)
	case v < 99.95:
		return decimals(v, 1)
	case v < 9999.5:
		return Whole(v)
	}
	return Count(v)
}

// Tick labels an axis.
func Tick(v float64) string {
	if v >= 1e4 {
		return Count(v)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}

// Count gives 40112 as 40.1k.
func Count(v float64) string {
	if v < 999.5 {
		return Whole(v)
	}
	v /= 1000
	prefixes := "kMGT"
	for v >= 999.5 && len(prefixes) > 1 {
		v /= 1000
		prefixes = prefixes[1:]
	}
	return strings.TrimSuffix(threeDigits(v), ".0") + prefixes[:1]
}

// Context gives 8192 as 8k, as people say it.
func Context(v float64) string {
	if v > 0 && int64(v)%1024 == 0 {
		return Whole(v/1024) + "k"
	}
	return Count(v)
}

// InUnitOf counts tokens as Context counts a context, so that 8100 of 8192 is not 8.1k of 8k.
func InUnitOf(context int64) func(float64) string {
	return func(v float64) string {
		if context%1024 != 0 || v < 999.5 {
			return Count(v)
		}
		return strings.TrimSuffix(threeDigits(v/1024), ".0") + "k"
	}
}

// Size takes bytes.
func Size[T Numeric](bytes T) string {
	v := float64(bytes)
	switch {
	case v == 0:
		return "0"
	case v < 9.95*MiB:
		return decimals(v/MiB, 1) + " MiB"
	case v < 999.5*MiB:
		return Whole(v/MiB) + " MiB"
	}
	return threeDigits(v/GiB) + " GiB"
}

// ShortSize is Size for a narrow column: 512M, 20.3G.
func ShortSize(v float64) string {
	if v < 999.5*MiB {
		return Whole(v/MiB) + "M"
	}
	return decimals(v/GiB, 1) + "G"
}

// SizeOf gives a part of a whole in the whole's unit: 21.3/62.7 GiB.
func SizeOf(part, total *int64) string {
	switch {
	case part == nil || total == nil:
		return Figure(part, Size)
	case float64(*total) < 999.5*MiB:
		return Whole(float64(*part)/MiB) + "/" + Size(float64(*total))
	}
	return threeDigits(float64(*part)/GiB) + "/" + Size(float64(*total))
}

// Millis takes milliseconds.
func Millis(v float64) string {
	switch {
	case v < 999.5:
		return Whole(v) + " ms"
	case v < 99_950:
		return threeDigits(v/1000) + " s"
	}
	return Seconds(v / 1000)
}

// Latency is Millis with three digits, for figures that are compared.
func Latency(ms float64) string {
	if ms >= 999.5 {
		return Number(ms/1000) + " s"
	}
	return Number(ms) + " ms"
}

// Seconds gives 42 s, and from 100 s on what Brief gives.
func Seconds(v float64) string {
	if v < 99.5 {
		return Whole(max(v, 0)) + " s"
	}
	return Brief(time.Duration(min(v, 1e9) * float64(time.Second)))
}

// Brief gives a duration in its two largest units: 45s, 2m30s, 3h, 2d4h.
func Brief(d time.Duration) string {
	seconds := int64(d.Round(time.Second) / time.Second)
	for _, unit := range []struct {
		large, small int64
		names        string
	}{{86400, 3600, "dh"}, {3600, 60, "hm"}, {60, 1, "ms"}} {
		if seconds < unit.large {
			continue
		}
		text := fmt.Sprintf("%d%c", seconds/unit.large, unit.names[0])
		rest := seconds % unit.large / unit.small
		if rest > 0 {
			text += fmt.Sprintf("%d%c", rest, unit.names[1])
		}
		return text
	}
	return fmt.Sprintf("%ds", seconds)
}

// Ago gives an age coarsely, so that it seldom needs drawing again.
func Ago(t, now time.Time) string {
	age := now.Sub(t)
	switch {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return Brief(age.Truncate(time.Minute)) + " ago"
	case age < 48*time.Hour:
		return Whole(age.Hours()) + "h ago"
	}
	return Whole(age.Hours()/24) + " days ago"
}

// Clock gives a time of day, with its date when that is not now's.
func Clock(t, now time.Time) string {
	if !SameDay(t, now) {
		return t.Local().Format("Jan 2 15:04:05")
	}
	return t.Local().Format(time.TimeOnly)
}

// SameDay goes by this machine's time zone.
func SameDay(a, b time.Time) bool {
	a, b = a.Local(), b.Local()
	return a.YearDay() == b.YearDay() && a.Year() == b.Year()
}

// GPUName leaves out the maker.
func GPUName(name string) string {
	for _, maker := range [...]string{"NVIDIA ", "GeForce ", "AMD ", "Intel "} {
		name = strings.TrimPrefix(name, maker)
	}
	return name
}

// Plural counts a noun that takes an s.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
