package lab

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
)

// Watch is a running `llmtop watch --json`. Its methods take the snapshots in
// order, each once, and are for one goroutine.
type Watch struct {
	*Llmtop
	// Seen has the snapshots taken so far.
	Seen []monitor.Snapshot
	// offset is the start of the first line not taken.
	offset int
}

// Watch starts `llmtop watch --json` with more flags and targets. A failed test
// shows the last snapshot taken.
func (u *User) Watch(t testing.TB, args ...string) *Watch {
	t.Helper()
	w := &Watch{Llmtop: u.Start(t, append([]string{"watch", "--json"}, args...)...)}
	t.Cleanup(func() {
		if t.Failed() && len(w.Seen) > 0 {
			lines := strings.Split(w.Stdout(), "\n")
			t.Logf("snapshot %d, the last taken: %.6000s\nstderr: %s", len(w.Seen), lines[len(w.Seen)-1], w.Stderr())
		}
	})
	return w
}

// Next takes the next snapshot.
func (w *Watch) Next(t testing.TB) monitor.Snapshot {
	t.Helper()
	Until(t, "a snapshot", func() bool { return !w.Running() || w.waiting() })
	line, _, whole := strings.Cut(w.stdout.from(w.offset), "\n")
	if !whole {
		t.Fatalf("llmtop ended, %v: %s", w.cmd.ProcessState, w.Stderr())
	}
	var snapshot monitor.Snapshot
	if err := json.Unmarshal([]byte(line), &snapshot); err != nil {
		t.Fatalf("%v: %s", err, line)
	}
	w.offset += len(line) + 1
	w.Seen = append(w.Seen, snapshot)
	return snapshot
}

func (w *Watch) waiting() bool { return strings.Contains(w.stdout.from(w.offset), "\n") }

// Fresh takes all that is printed already, and returns the snapshot after it.
func (w *Watch) Fresh(t testing.TB) monitor.Snapshot {
	t.Helper()
	for w.waiting() {
		w.Next(t)
	}
	return w.Next(t)
}

// Until takes snapshots until one meets the condition.
func (w *Watch) Until(t testing.TB, what string, holds func(monitor.Snapshot) bool) monitor.Snapshot {
	t.Helper()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		if snapshot := w.Next(t); holds(snapshot) {
			return snapshot
		}
	}
	t.Fatalf("gave up waiting for %s", what)
	return monitor.Snapshot{}
}

// UntilServer takes snapshots until one has an entry that meets the condition.
func (w *Watch) UntilServer(t testing.TB, what string, holds func(monitor.Server) bool) (found monitor.Server) {
	t.Helper()
	w.Until(t, what, func(snapshot monitor.Snapshot) bool {
		for _, found = range snapshot.Servers {
			if holds(found) {
				return true
			}
		}
		return false
	})
	return found
}

// UntilState takes snapshots until one has an entry in that state.
func (w *Watch) UntilState(t testing.TB, state monitor.State) monitor.Server {
	t.Helper()
	return w.UntilServer(t, "the state "+string(state), func(s monitor.Server) bool { return s.State == state })
}

// UntilEvent returns the first event of that kind, also from a snapshot taken earlier.
func (w *Watch) UntilEvent(t testing.TB, kind monitor.Kind) monitor.Event {
	t.Helper()
	if len(w.Events(kind)) == 0 {
		w.Until(t, "the event "+string(kind), func(monitor.Snapshot) bool { return len(w.Events(kind)) > 0 })
	}
	return w.Events(kind)[0]
}

// Events are those of a kind in the snapshots taken so far. Of one that came again, only the last counts.
func (w *Watch) Events(kind monitor.Kind) (events []monitor.Event) {
	for _, snapshot := range w.Seen {
		for _, event := range snapshot.Events {
			events = slices.DeleteFunc(events, func(old monitor.Event) bool { return old.ID == event.ID })
			if event.Kind == kind {
				events = append(events, event)
			}
		}
	}
	return events
}
