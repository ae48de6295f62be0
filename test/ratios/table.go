package main

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
)

// target bounds one figure of a benchmark and of its sub-benchmarks. A bound of zero is none.
type target struct {
	what, benchmark, unit string
	least, most           float64
}

var targets = []target{
	{what: "CPU ÷ btop's", benchmark: "BusyServer", unit: "CPU-ratio", most: 0.5},
	{what: "terminal bytes ÷ btop's", benchmark: "BusyServer", unit: "bytes-ratio", most: 0.2},
	{what: "peak memory, MiB", benchmark: "BusyServer", unit: "llmtop-MiB", most: 25},
	{what: "50 containers: CPU ÷ btop's", benchmark: "FiftyContainers", unit: "CPU-ratio", most: 1},
	{what: "100 servers: CPU ÷ btop's", benchmark: "HundredServers", unit: "CPU-ratio"},
	{what: "100 servers: % of a core", benchmark: "HundredServers", unit: "llmtop-%core", most: 5},
	{what: "100 servers: peak memory, MiB", benchmark: "HundredServers", unit: "llmtop-MiB", most: 60},
	{what: "first frame, ms", benchmark: "FirstFrame", unit: "llmtop-ms", most: 50},
	{what: "a polled server: % of a core", benchmark: "CostToServer", unit: "polled-%core", most: 1},
	{what: "50 requests a second: % of a core", benchmark: "BusyLog", unit: "llmtop-%core", most: 3},
	{what: "50 requests a second: rows ÷ requests", benchmark: "BusyLog", unit: "rows/request", least: 1, most: 1},
	{what: "50 requests a second: memory at the end ÷ after 10 s", benchmark: "BusyLog", unit: "memory-growth", most: 1.1},
	{what: "total ÷ the truth", benchmark: "Accuracy", unit: "total", least: 0.99, most: 1.01},
	{what: "mean rate ÷ the truth", benchmark: "Accuracy", unit: "rate", least: 0.99, most: 1.01},
	{what: "estimated total ÷ the truth", benchmark: "Accuracy", unit: "total-one", least: 0.95, most: 1.05},
	{what: "estimated rate ÷ the truth", benchmark: "Accuracy", unit: "rate-one", least: 0.95, most: 1.05},
	{what: "estimated total ÷ the truth", benchmark: "Accuracy", unit: "total-several", least: 0.9, most: 1.1},
	{what: "estimated rate ÷ the truth", benchmark: "Accuracy", unit: "rate-several", least: 0.9, most: 1.1},
	{what: "a prompt's progress: worst error", benchmark: "PromptProgress", unit: "worst-error", most: 0.15},
	{what: "a sweep's speed ÷ the server's own", benchmark: "SweepSpeed", unit: "ratio", least: 0.97, most: 1.03},
	{what: "RAM bandwidth ÷ OpenMP's", benchmark: "AgainstOpenMP", unit: "ratio", least: 0.97},
	{what: "256 streams: CPU ÷ a bare client's", benchmark: "ManyStreams", unit: "x-plain-cpu", most: 1.5},
	{what: "256 streams: worst error, %", benchmark: "ManyStreams", unit: "%worst-error", most: 2},
}

// figure is one value on a line of `go test -bench`.
type figure struct {
	benchmark, sub, unit string
	value                float64
}

var resultLine = regexp.MustCompile(`(?m)^Benchmark(\w+)(?:/(\S+?))?(?:-\d{1,3})? *\t *\d+\t(.*)$`)

func parse(output string) (figures []figure) {
	for _, line := range resultLine.FindAllStringSubmatch(output, -1) {
		for words := strings.Fields(line[3]); len(words) >= 2; words = words[2:] {
			if value, err := strconv.ParseFloat(words[0], 64); err == nil {
				figures = append(figures, figure{line[1], line[2], words[1], value})
			}
		}
	}
	return figures
}

// table reports whether every target was measured and met.
func table(w io.Writer, targets []target, figures []figure) (met bool) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer columns.Flush()
	fmt.Fprintln(columns, "FIGURE\tMEASURED\tTARGET\tRESULT")
	met = true
	for _, t := range targets {
		measured := false
		for _, f := range figures {
			if f.benchmark != t.benchmark || f.unit != t.unit {
				continue
			}
			result := "met"
			measured = true
			switch {
			case f.value < t.least || (t.most > 0 && f.value > t.most):
				result, met = "MISSED", false
			case t.least == 0 && t.most == 0:
				result = ""
			}
			fmt.Fprintf(columns, "%s\t%.4g\t%s\t%s\n", strings.TrimSuffix(t.what+", "+f.sub, ", "), f.value, t, result)
		}
		if !measured {
			met = false
			fmt.Fprintf(columns, "%s\t–\t%s\tNOT RUN: `go test -v -bench %s` says why\n", t.what, t, t.benchmark)
		}
	}
	return met
}

func (t target) String() string {
	switch {
	case t.least > 0 && t.most > 0:
		return fmt.Sprintf("%g to %g", t.least, t.most)
	case t.least > 0:
		return fmt.Sprintf("at least %g", t.least)
	case t.most > 0:
		return fmt.Sprintf("at most %g", t.most)
	}
	return ""
}
