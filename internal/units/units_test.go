package units

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestFiguresChangeUnitWhereRoundingWouldAddADigit(t *testing.T) {
	for _, c := range [][2]string{
		{Size(0), "0 MiB"}, {Size(2_621_440), "2.5 MiB"}, {Size(10<<20 - 1), "10 MiB"}, {Size(999 << 20), "999 MiB"},
		{Size(1<<30 - 1), "1.0 GiB"}, {Size(24 << 30), "24.0 GiB"},
		{Number(0), "0"}, {Number(9.994), "9.99"}, {Number(9.996), "10.0"}, {Number(99.96), "100"}, {Number(-12.34), "-12.3"}, {Number(2e12), "2e+12"},
		{Millis(999.4), "999 ms"}, {Millis(999.6), "1.00 s"},
		{Share(0.816), "82%"}, {Plural(1, "user"), "1 user"}, {Plural(0, "user"), "0 users"},
		{Show(nil, Whole), "–"}, {Show(new(int64), Whole), "0"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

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
