package bandwidth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func TestFirstFormatStillOpens(t *testing.T) {
	dir, err := filepath.Abs("testdata")
	lab.Check(t, err)
	t.Setenv("XDG_STATE_HOME", dir)
	got, err := Saved()
	want := sample.Bandwidth{Device: "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae00", GBs: 2983.329, Source: "measured", At: time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)}
	if err != nil || len(got) != 1 || got[0] != want {
		t.Errorf("%v, %v", got, err)
	}
}

func TestBadFileCostsOnlyItself(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	lab.Check(t, saved{Device: "../odd name", GBs: 7}.write())
	dir, _ := storeDir()
	for text, want := range map[string]string{
		``:                                    "damaged",
		`{"schema": 1, "device": "x", "gbs":`: "damaged",
		`{"schema": 1, "device": "x", "gbs": -1}`:                 "damaged",
		`{"schema": 2, "gbs": {"read": 5}}`:                       "later llmtop",
		`{"schema": 1, "device": "cpu", "name": "Z80", "gbs": 5}`: "another processor",
	} {
		lab.Check(t, os.WriteFile(filepath.Join(dir, "bad.json"), []byte(text), 0o600))
		if got, err := Saved(); len(got) != 1 || got[0].GBs != 7 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("beside %s: %v, %v", text, got, err)
		}
	}
}

func TestBudgetLeavesAWideMargin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.Int64Range(0, 1<<40).Draw(t, "free")
		if taken := budget(free) * mib; taken < 0 || taken > free/2 || (taken > 0 && free-taken < 256<<20) {
			t.Fatalf("it takes %d", taken)
		}
	})
}
