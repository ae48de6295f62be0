package text

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90", "1.5d", "36500d", "500ms", "1hd", "-3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		want, standard := time.ParseDuration(text)
		seconds := want.Seconds()
		if number, days := strings.CutSuffix(text, "d"); standard != nil {
			if seconds, err = strconv.ParseFloat(number, 64); days {
				seconds *= 86400
			}
		}
		if err != nil || math.Abs(d.Seconds()-seconds) > 1e-3 {
			t.Errorf("%q is read as %s", text, d)
		}
	})
}

func TestLengthsOfTime(t *testing.T) {
	for raw, want := range map[string]time.Duration{
		"2": 2 * time.Second, "0.5": time.Second / 2, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "1.5d": 36 * time.Hour,
		"": 0, "d": 0, "1hd": 0, "soon": 0, "999999d": 0,
	} {
		if got, err := ParseDuration(raw); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %v (%v), want %v", raw, got, err, want)
		}
	}
}
