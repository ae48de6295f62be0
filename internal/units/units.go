// Package units writes figures for people, so that a size or a time reads the same in every message and report.
package units

import (
	"fmt"
	"math"
	"strconv"

	"llmtop/internal/maybe"
)

// Unknown stands for a figure that is not known.
const Unknown = "–"

// Show writes a figure, or Unknown.
func Show[T any](v *T, format func(T) string) string { return maybe.Format(v, format, Unknown) }

// Whole writes all of a count's digits.
func Whole(n int64) string { return strconv.FormatInt(n, 10) }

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

// Size writes bytes in MiB or GiB.
func Size(bytes int64) string {
	switch mib := float64(bytes) / (1 << 20); {
	case mib >= 999.5:
		return fmt.Sprintf("%.1f GiB", mib/1024)
	case mib >= 9.95 || bytes == 0:
		return fmt.Sprintf("%.0f MiB", mib)
	default:
		return fmt.Sprintf("%.1f MiB", mib)
	}
}

// Millis writes milliseconds, as seconds from one second on.
func Millis(ms float64) string {
	if ms >= 999.5 {
		return Number(ms/1000) + " s"
	}
	return Number(ms) + " ms"
}

// Share writes a fraction as a percentage.
func Share(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// Plural counts a noun that takes an s.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
