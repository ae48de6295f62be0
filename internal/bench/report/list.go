package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

// List writes a table of runs, which leaves out the least useful columns where the width is short.
func List(w io.Writer, runs []record.Run, width int) error {
	_, err := io.WriteString(w, text.Table{Rows: listRows(runs)}.Fit(width, "HARDWARE", "SERVER", "ENGINE", "FLAGS"))
	return err
}

// listRows has a row for each model of each run, under the titles.
func listRows(runs []record.Run) [][]string {
	rows := [][]string{strings.Fields("RUN STATUS PRESET SERVER ENGINE MODEL TOK/S HARDWARE FLAGS")}
	for _, run := range runs {
		head := []string{run.ID, string(run.Status), run.Preset}
		if len(run.Setups) == 0 {
			rows = append(rows, append(head, slices.Repeat([]string{format.Unknown}, 6)...))
		}
		for _, s := range run.Setups {
			var speed *float64
			for _, step := range run.StepsOf(s.Subject) {
				if step.Name != summary.Cold {
					speed = cmp.Or(speed, step.Summary.DecodeTokS.Mean)
				}
			}
			rows = append(rows, append(head, s.ServerID, strings.TrimSpace(s.Engine+" "+maybe.Value(s.Version)), strings.TrimSpace(s.Model+" "+s.Variant),
				format.Figure(speed, format.Number), describeHardware(s.Hardware), cmp.Or(strings.Join(s.Flags, " "), format.Unknown)))
			head = make([]string, len(head))
		}
	}
	return rows
}

func describeHardware(h *record.Hardware) string {
	if h == nil {
		return format.Unknown
	}
	parts := []string{fmt.Sprintf("%d × %s", h.Cores, *cmp.Or(h.CPU, &h.Arch))}
	if h.MemoryBytes != nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB", float64(*h.MemoryBytes)/(1<<30)))
	}
	return strings.Join(append(parts, h.GPUs...), ", ")
}
