package bench

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"llmtop/internal/text"
)

// ParseDuration reads a time above zero, in seconds if it has no unit.
func ParseDuration(raw string) (time.Duration, error) {
	d, err := text.ParseDuration(raw)
	if err != nil || d <= 0 {
		return 0, Usage("give a time above zero, as in 90s or 5m")
	}
	return d, nil
}

// ParseRate reads arrivals a second, as "2.5" or "2.5/s".
func ParseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(text, "/s"), 64)
	if err == nil && rate > 0 {
		return rate, nil
	}
	return 0, Usage("give the requests a second, above zero, as in 2.5")
}

// ParseCounts reads a list such as "1,2,4", in which "8k" is 8192. It drops repeats.
func ParseCounts(raw string) ([]int64, error) {
	var counts []int64
	for _, field := range strings.FieldsFunc(raw, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		digits, kilo := strings.CutSuffix(strings.ToLower(field), "k")
		n, err := strconv.ParseInt(digits, 10, 32)
		if err != nil || n < 1 {
			return nil, Usage("%q is not a count within the limits: write whole numbers above zero, as in 1,2,4", text.Clean(field))
		}
		if kilo {
			n *= 1024
		}
		if !slices.Contains(counts, n) {
			counts = append(counts, n)
		}
	}
	return counts, nil
}
