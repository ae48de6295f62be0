package files

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"llmtop/internal/state"
	"llmtop/internal/ui/scene"
	"llmtop/test/lab"
)

func TestDismissalsOfTheFirstFormatOpenAndGrow(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	path, err := dismissalsPath()
	lab.Check(t, err)
	lab.Check(t, state.WriteFile(path, []byte(`{"schema":1,"dismissed":[{"id":"a","server_id":"box/8080","time":"2026-03-04T12:00:00Z"}]}`)))
	noon := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	want := []scene.Dismissal{{ID: "a", ServerID: "box/8080", Time: noon}, {ID: "b", Time: noon}}
	lab.Check(t, StoreDismissals(want[1:]))
	if got := LoadDismissals(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSavedReportReplacesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	lab.Check(t, os.WriteFile("run.html", []byte("first"), 0o600))
	path, err := SaveReport("../run.html", []byte("second"))
	lab.Check(t, err)
	first, _ := os.ReadFile("run.html")
	second, _ := os.ReadFile("run-2.html")
	if filepath.Base(path) != "run-2.html" || string(first) != "first" || string(second) != "second" {
		t.Errorf("saved as %s; the files have %q and %q", path, first, second)
	}
}
