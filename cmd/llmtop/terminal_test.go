package main

import (
	"testing"
)

func TestTableGivesUpSpareColumnsBeforeItIsCut(t *testing.T) {
	for width, want := range map[int]string{
		unwrapped: "RUN  HARDWARE  TOK/S  FLAGS\na    Ryzen     9.5    -m a.gguf\n",
		28:        "RUN  HARDWARE  TOK/S  FLAGS\na    Ryzen     9.5    -m a.…\n",
		22:        "RUN  TOK/S  FLAGS\na    9.5    -m a.gguf\n",
		12:        "RUN  TOK/S\na    9.5\n",
	} {
		rows := [][]string{{"RUN", "HARDWARE", "TOK/S", "FLAGS"}, {"a", "Ryzen", "9.5", "-m a.gguf"}}
		if got := fitTable(rows, width, "HARDWARE", "FLAGS"); got != want {
			t.Errorf("in %d columns:\n%swant:\n%s", width, got, want)
		}
	}
}
