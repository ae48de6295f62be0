package text

import (
	"errors"
	"strings"
	"time"
)

// ParseDuration also takes days, and a bare number as seconds, as top does.
func ParseDuration(typed string) (time.Duration, error) {
	const mostDays = 100 * 365
	number, days := strings.CutSuffix(typed, "d")
	if strings.Trim(number, "0123456789.") == "" {
		typed = number + "s"
	}
	d, err := time.ParseDuration(typed)
	tooLong := days && d > mostDays*time.Second
	if err != nil || tooLong {
		return 0, errors.New("write a length of time, such as 500ms, 2s, 12h or 7d")
	}
	if days {
		d *= 24 * 60 * 60
	}
	return d, nil
}
