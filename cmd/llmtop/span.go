package main

import (
	"errors"
	"strings"
	"time"
)

// span is a flag's length of time.
type span time.Duration

func (*span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return "0" // which help takes for no default
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	d, err := parseSpan(text)
	*s = span(d)
	return err
}

// parseSpan also takes days, and a bare number as seconds, as top does.
func parseSpan(text string) (time.Duration, error) {
	const mostDays = 100 * 365
	number, days := strings.CutSuffix(text, "d")
	if strings.Trim(number, "0123456789.") == "" {
		text = number + "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || days && d > mostDays*time.Second {
		return 0, errors.New("write a length of time, such as 500ms, 2s, 12h or 7d")
	}
	if days {
		d *= 24 * 60 * 60
	}
	return d, nil
}
