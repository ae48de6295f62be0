package format

import "testing"

func TestFiguresChangeUnitWhereRoundingWouldAddADigit(t *testing.T) {
	for _, c := range [][2]string{
		{Size(0), "0"}, {Size(2_621_440), "2.5 MiB"}, {Size(10<<20 - 1), "10 MiB"}, {Size(999 << 20), "999 MiB"},
		{Size(1<<30 - 1), "1.0 GiB"}, {Size(24 << 30), "24.0 GiB"},
		{Number(0), "0"}, {Number(9.994), "9.99"}, {Number(9.996), "10.0"}, {Number(99.96), "100"}, {Number(-12.34), "-12.3"}, {Number(2e12), "2e+12"},
		{Latency(999.4), "999 ms"}, {Latency(999.6), "1.00 s"},
		{Fraction(0.816), "82%"}, {Plural(1, "user"), "1 user"}, {Plural(0, "user"), "0 users"},
		{Figure[int64](nil, Whole), "–"}, {Figure(new(int64), Whole), "0"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
