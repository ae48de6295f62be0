package main

import (
	"strings"
	"testing"
)

func TestTableJudgesEachFigure(t *testing.T) {
	figures := parse("goos: linux\n" +
		"BenchmarkScreen-2   \t       1\t         0.61 CPU-ratio\t      10970 B/s\n" +
		"BenchmarkSpeed/llama-9222-2 \t       1\t         1.002 ratio\n" +
		"BenchmarkSpeed/llama-5649 \t       1\t         0.9 ratio\nPASS\n")
	cpu := target{what: "CPU", benchmark: "Screen", unit: "CPU-ratio", most: 1}
	speed := target{what: "speed", benchmark: "Speed", unit: "ratio", least: 0.95, most: 1.05}
	for _, test := range []struct {
		target target
		want   string
		met    bool
	}{
		{cpu, "CPU 0.61 at most 1 met", true},
		{speed, "speed, llama-9222 1.002 0.95 to 1.05 met speed, llama-5649 0.9 0.95 to 1.05 MISSED", false},
		{target{what: "RAM", benchmark: "RAM", unit: "ratio", least: 1}, "RAM – at least 1 NOT RUN", false},
	} {
		var out strings.Builder
		met := table(&out, []target{test.target}, figures)
		if got := strings.Join(strings.Fields(out.String()), " "); met != test.met || !strings.Contains(got, test.want) {
			t.Errorf("met is %v in %q; want %q", met, got, test.want)
		}
	}
}
