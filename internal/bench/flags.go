package bench

import (
	"strconv"
	"strings"
	"time"
)

// PresetFlags lists the sizing flags that mean something to a preset.
func PresetFlags(name string) []string {
	chosen, _ := Plan{Preset: name}.preset()
	return chosen.takes
}

// ParseDuration reads a time above zero, in seconds if it has no unit.
func ParseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, usage("give a time above zero, as in 90s or 5m")
	}
	return d, nil
}

// ParseRate reads arrivals a second, as "2.5" or "2.5/s".
func ParseRate(text string) (float64, error) {
	if rate, err := strconv.ParseFloat(strings.TrimSuffix(text, "/s"), 64); err == nil && rate > 0 {
		return rate, nil
	}
	return 0, usage("give the requests a second, above zero, as in 2.5")
}
