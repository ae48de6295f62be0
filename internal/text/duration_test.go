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
