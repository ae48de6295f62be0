package text

import "testing"

func TestTableLinesUpWideCharactersAndFigures(t *testing.T) {
	table := Table{FiguresFrom: 1, Rows: [][]string{{"MODEL", "VRAM", "N"}, {"模型", "-", "120"}, {"m", "-", "7"}}}
	table.DropIfAll("-", "VRAM", "N")
	if got, want := table.String(), "MODEL    N\n模型   120\nm        7\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestANarrowTableLosesSpareColumnsAndThenItsEnd(t *testing.T) {
	table := Table{Rows: [][]string{{"ID", "WHEN", "BY", "FLAGS"}, {"1", "yesterday", "me", "--threads 16"}}}
	if got, want := table.Fit(14, "WHEN", "BY"), "ID  BY  FLAGS\n1   me  --thr…\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
