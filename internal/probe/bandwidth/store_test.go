package bandwidth

import (
	"encoding/json"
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
	lab.Check(t, saved{Device: "../odd name", GBs: 7, At: time.Now()}.write())
	dir, _ := storeDir()
	for text, want := range map[string]string{
		``:                                    "damaged",
		`{"schema": 1, "device": "x", "gbs":`: "damaged",
		`{"schema": 1, "device": "x", "gbs": -1}`: "damaged",
		`{"schema": 2, "gbs": {"read": 5}}`:       "later llmtop",
		`{"schema": 1, "device": "cpu", "name": "Z80", "gbs": 5, "measured_at": "2026-01-01T00:00:00Z"}`: "another processor",
	} {
		lab.Check(t, os.WriteFile(filepath.Join(dir, "bad.json"), []byte(text), 0o600))
		if got, err := Saved(); len(got) != 1 || got[0].GBs != 7 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("beside %s: %v, %v", text, got, err)
		}
	}
}

func FuzzSavedFigure(f *testing.F) {
	f.Add(`{"schema": 1, "device": "GPU-a", "name": "H100", "gbs": 2983.329, "bytes": 1073741824, "measured_at": "2026-12-25T12:00:00Z", "busy": true}`)
	f.Add(`{"device": "\n", "gbs": 5, "measured_at": "2026-12-25T12:00:00Z"}`)
	f.Add(`{"device": "a", "gbs": 1e-320, "measured_at": "2026-12-25T12:00:00Z"}`)
	f.Add(`{"device": "a", "gbs": 5, "measured_at": "9999-12-31T23:00:00-05:00"}`)
	f.Add(`{"device": "a", "gbs": 5}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse([]byte(text))
		if err != nil {
			return
		}
		// A figure of no device would pass for --bandwidth.
		b := s.figure()
		if _, err := json.Marshal(b.At.UTC()); err != nil || b.At.IsZero() || b.Device == "" || strings.ContainsAny(b.Device, "\x1b\n") || b.GBs < 1e-3 || b.GBs > 1e6 {
			t.Errorf("it accepts %+v", b)
		}
	})
}

func TestBudgetLeavesAWideMargin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.Int64Range(0, 1<<40).Draw(t, "free")
		if taken := budget(free) * mib; taken < 0 || taken > free/2 || (taken > 0 && free-taken < 256<<20) {
			t.Fatalf("it takes %d", taken)
		}
	})
}

func TestOtherWorkNeverLowersTheSavedFigure(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for i, c := range []struct {
		gbs      float64
		busy     bool
		want     float64
		wantBusy bool
		note     string
	}{
		{5, true, 5, true, "too low"}, {4, true, 5, true, "stays"}, {6, true, 6, true, "too low"},
		{20, false, 20, false, ""}, {7, true, 20, false, "stays"}, {21, true, 21, false, ""}, {18, false, 18, false, ""},
	} {
		var note string
		got, err := keep(saved{Device: "a", GBs: c.gbs, Bytes: 1 << 30, Busy: c.busy}, false, func(text string) { note = text })
		stored, _ := Saved()
		if err != nil || got.GBs != c.want || got.Busy != c.wantBusy || stored[0] != got || !strings.Contains(note, c.note) || (note == "") != (c.note == "") {
			t.Errorf("step %d: %+v, saved %+v, %q, %v", i, got, stored, note, err)
		}
	}
}

func TestShortReadStandsOnlyUntilThereIsALongerOne(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for i, c := range []struct {
		mib       int64
		gbs, want float64
		note      string
	}{{8, 37, 37, "rough"}, {1024, 20, 20, ""}, {8, 37, 20, "stays"}, {600, 19, 19, ""}} {
		var note string
		got, err := keep(saved{Device: "a", GBs: c.gbs, Bytes: c.mib * mib}, false, func(text string) { note = text })
		if err != nil || got.GBs != c.want || !strings.Contains(note, c.note) || (note == "") != (c.note == "") {
			t.Errorf("step %d: %+v, %q, %v", i, got, note, err)
		}
	}
}
