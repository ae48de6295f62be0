package store

import (
	"os"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
)

func TestOnlyARunThatChangedIsReadAgain(t *testing.T) {
	runs, reads := At(t.TempDir()), 0
	digests := Digests[string]{Store: runs, Of: func(run record.Run) string { reads++; return run.Preset }}
	put := func(id, preset string) {
		if err := (&Writer{ID: id, store: runs}).Save(record.Run{Schema: record.Schema, ID: id, Preset: preset}); err != nil {
			t.Fatal(err)
		}
	}
	check := func(want string, wantReads int) {
		t.Helper()
		if got := strings.Join(digests.All(), " "); got != want || reads != wantReads {
			t.Errorf("got %q after %d reads, want %q after %d", got, reads, want, wantReads)
		}
	}
	put("1", "quick")
	put("2", "grid")
	check("quick grid", 2)
	put("2", "models")
	check("quick models", 3)
	if err := os.Remove(runs.Path("1")); err != nil {
		t.Fatal(err)
	}
	check("models", 3)
}
