package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

func save(t *testing.T, s Store, started time.Time, status record.Status) *Writer {
	t.Helper()
	w := s.Begin(started)
	t.Cleanup(w.Close)
	if err := w.Save(record.Run{Schema: 1, ID: w.ID, Started: started, Status: status}); err != nil {
		t.Fatal(err)
	}
	return w
}

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func TestRunsAreFoundByIDPrefixLastAndFile(t *testing.T) {
	s := At(t.TempDir())
	if _, err := s.Open("last"); err == nil || !strings.Contains(err.Error(), "no runs") {
		t.Errorf("with none saved: %v", err)
	}
	old := save(t, s, noon.Add(-time.Hour), record.Done).ID
	var newest string
	for i := range 20 { // within one second
		newest = save(t, s, noon.Add(time.Duration(i)*time.Millisecond), record.Done).ID
	}
	for ref, want := range map[string]string{old: old, "20261225-11": old, "last": newest, s.Path(old): old} {
		if run, err := s.Open(ref); err != nil || run.ID != want {
			t.Errorf("%s: got %s, %v; want %s", ref, run.ID, err, want)
		}
	}
	for ref, want := range map[string]string{"2026": "begins 21 runs", "1999": "no run or file", "": "no run or file", "./none.json": "no such file"} {
		if _, err := s.Open(ref); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", ref, err, want)
		}
	}
	if info, err := os.Stat(s.Path(old)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("saved as %v, %v", info, err)
	}
}

func TestDamagedFileIsNamedAndTheRestOpen(t *testing.T) {
	s := At(t.TempDir())
	good := save(t, s, noon, record.Done).ID
	bad := map[string]string{"cut": `{"schema":1,"id":"x","ste`, "empty": "", "other": `{"a":1}`, "newer": `{"schema":2,"id":7}`, "null": "null"}
	for name, text := range bad {
		if err := os.WriteFile(s.Path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	runs, damaged := s.List()
	if last, err := s.Open("last"); len(runs) != 1 || len(damaged) != len(bad) || err != nil || last.ID != good {
		t.Fatalf("%d runs, damaged %v, last %v", len(runs), damaged, err)
	}
	if got := damaged[2].Error(); !strings.Contains(got, "newer.json: written by a newer llmtop") {
		t.Errorf("got %s", got)
	}
}

func TestWhatCannotBeARunIsRefusedUnread(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge.json")
	if err := errors.Join(os.WriteFile(huge, []byte("{"), 0o600), os.Truncate(huge, 512<<20+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := At(t.TempDir()).Open(huge); err == nil || !strings.Contains(err.Error(), "over 512 MiB") {
		t.Errorf("got %v", err)
	}
	model := strings.NewReader("GGUF" + strings.Repeat("x", 1<<20))
	if _, err := Decode(model); err == nil || !strings.Contains(err.Error(), "not a run") || model.Len() < 1<<19 {
		t.Errorf("got %v, with %d bytes unread", err, model.Len())
	}
}

func TestKilledRunIsNotRunning(t *testing.T) {
	s := At(t.TempDir())
	w := save(t, s, noon, record.Running)
	if run, _ := s.Open(w.ID); run.Status != record.Running {
		t.Errorf("while its writer lives: %s", run.Status)
	}
	_ = w.lock.Close() // as the kernel does
	if run, _ := s.Open(w.ID); run.Status != record.Cancelled || len(run.Limitations) != 1 {
		t.Errorf("after its writer died: %s", run.Status)
	}
}

func TestFirstFormatStillOpens(t *testing.T) {
	run, err := At(t.TempDir()).Open(filepath.Join("testdata", "schema-1.json"))
	if err != nil || run.Setups[0].Engine != "llama-server" || *run.Steps[1].Requests[0].GenTokens != 32 || run.Steps[1].Summary.Requests != 2 {
		t.Errorf("%v: %+v", err, run)
	}
}

func TestTextInAFileCannotDriveTheTerminal(t *testing.T) {
	run, err := Decode(strings.NewReader("\ufeff" + `{"schema":1,"id":"a\u001b[2Jb","labels":{"k\u0007":"v\n"},"steps":[{"model":"m\u001b]0;x\u0007"}]}`))
	if err != nil || run.ID != "ab" || run.Steps[0].Model != "m" || run.Labels["k"] != "v" {
		t.Errorf("%v: %+v", err, run)
	}
}

// A run that opens must save again, and give a baseline and a ranking without a panic.
func FuzzDecode(f *testing.F) {
	f.Add(`{"schema":1,"id":"a","setups":[{"slots":2}],"steps":[{"concurrency":1,"wall_ms":1,"prompt_tokens":1,"requests":[{"ttft_ms":0,"decode_tok_s":0}],` +
		`"summary":{"requests":1,"prompt_tokens":9,"gen_tokens":99,"throughput_tok_s":1,"decode_tok_s":{"mean":1,"p50":1}}}]}`)
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, text string) {
		run, err := Decode(strings.NewReader(text))
		if err != nil {
			return
		}
		summary.Baseline([]summary.Speeds{summary.SpeedsOf(run)}, record.Subject{})
		summary.RankModels(run)
		summary.Scaling(run.Steps, nil)
		summary.Depth(run.Steps)
		if _, err := Encode(run); err != nil {
			t.Error(err)
		}
	})
}
