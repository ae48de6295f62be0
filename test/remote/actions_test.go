//go:build linux

package remote

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/test/lab"
)

func TestSweepRunsThereAndIsSavedOnBoth(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	server := lab.StartLlama(t, lab.Options{})
	r := m.near.Run(t, "bench", "--json", "--gen-tokens", "20", "--repeat", "2", fmt.Sprint("ssh://far/", server.Port))
	var run record.Run
	if err := json.Unmarshal([]byte(r.Stdout), &run); err != nil || r.Code != 0 || run.Status != record.Done {
		t.Fatalf("%+v", r)
	}
	if step := run.Steps[0]; step.ServerID != fmt.Sprint("far/", server.Port) || len(step.Requests) != 2 {
		t.Errorf("got %+v", step)
	}
	for _, u := range []*lab.User{m.near, m.far} {
		if _, err := os.Stat(u.StateDir + "/runs/" + run.ID + ".json"); err != nil {
			t.Error(err)
		}
	}

	long := []string{"bench", "--json", "--gen-tokens", "2000", "--repeat", "100", "ssh://far"}
	l := m.near.Start(t, long...)
	lab.Until(t, "the sweep to begin", func() bool { return strings.Contains(l.Stderr(), "%") })
	if r := l.Stop(t, syscall.SIGINT); r.Code != 130 || !strings.Contains(r.Stdout, `"status":"cancelled"`) {
		t.Errorf("interrupted: %+v", r)
	}
	l = m.near.Start(t, long...)
	lab.Until(t, "the sweep to begin", func() bool { return strings.Contains(l.Stderr(), "%") })
	m.cable.cut()
	if r := l.Wait(t); r.Code != 1 || !strings.Contains(r.Stderr, "link is down") {
		t.Errorf("cut off: %+v", r)
	}
	nothingLeft(t)
	if runs := m.far.Run(t, "runs").Stdout; strings.Count(runs, "cancelled") != 2 {
		t.Errorf("there, the runs are\n%s", runs)
	}
}
