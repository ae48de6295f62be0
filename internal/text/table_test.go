package text

import "testing"

func TestTableLinesUpWideCharactersAndFigures(t *testing.T) {
	table := Table{FiguresFrom: 1, Rows: [][]string{{"MODEL", "VRAM", "N"}, {"模型", "-", "120"}, {"m", "-", "7"}}}
	table.DropIfAll("-", "VRAM", "N")
	if got, want := table.String(), "MODEL    N\n模型   120\nm        7\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestTableGivesUpSpareColumnsBeforeItIsCut(t *testing.T) {
	for width, want := range map[int]string{
		80: "RUN  HARDWARE  TOK/S  FLAGS\na    Ryzen     9.5    -m a.gguf\n",
		28: "RUN  HARDWARE  TOK/S  FLAGS\na    Ryzen     9.5    -m a.…\n",
		22: "RUN  TOK/S  FLAGS\na    9.5    -m a.gguf\n",
		12: "RUN  TOK/S\na    9.5\n",
	} {
		rows := [][]string{{"RUN", "HARDWARE", "TOK/S", "FLAGS"}, {"a", "Ryzen", "9.5", "-m a.gguf"}}
		if got := (Table{Rows: rows}).Fit(width, "HARDWARE", "FLAGS"); got != want {
			t.Errorf("in %d columns:\n%swant:\n%s", width, got, want)
		}
	}
}
