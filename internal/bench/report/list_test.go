package report

import (
	"slices"
	"testing"

	"llmtop/internal/bench/record"
)

func TestRunsListsSpeedsAsReportsDo(t *testing.T) {
	for speed, want := range map[float64]string{2027.04: "2027", 65.94: "65.9", 0.427: "0.43"} {
		run := record.Run{Setups: make([]record.Setup, 1), Steps: make([]record.Step, 1)}
		run.Steps[0].Summary.DecodeTokS.Mean = &speed
		rows := listRows([]record.Run{run})
		if got := rows[1][slices.Index(rows[0], "TOK/S")]; got != want {
			t.Errorf("%v tok/s is listed as %s, want %s", speed, got, want)
		}
	}
}
