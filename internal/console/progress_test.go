package console

import (
	"strings"
	"testing"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
)

func TestALongStepShowsItsProgress(t *testing.T) {
	var out strings.Builder
	report := NewProgress(&out, 0).Show
	for _, fraction := range []float64{0, 0.05, 0.25, 0.3, 0.5} {
		report(bench.Progress{Run: record.Run{Status: record.Running}, Doing: "load", Fraction: fraction})
	}
	if want := "  0%  load\n 25%  load\n 50%  load\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestProgressIsOneLineOnATerminalAndFewInALog(t *testing.T) {
	for width, want := range map[int]string{
		0:  "  0%  load\n 50%  load (7 done, 2 failed)\n",
		32: "\r────────────────   0%  load\x1b[K\r────────────────   1%  load (1…\x1b[K\r━━━━━━━━────────  50%  load (7…\x1b[K\r\x1b[K",
	} {
		var out strings.Builder
		p, running := NewProgress(&out, width), record.Run{Status: record.Running}
		for _, now := range []bench.Progress{{}, {}, {Fraction: 0.01, Done: 1}, {Fraction: 0.5, Done: 9, Failed: 2}} {
			now.Run, now.Doing = running, "load"
			p.Show(now)
		}
		p.Clear()
		if out.String() != want {
			t.Errorf("on %d columns: %q, want %q", width, out.String(), want)
		}
	}
}
