package requests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

func from(name string, state requests.State) func(monitor.Request) bool {
	return func(r monitor.Request) bool { return callerOf(r) == name && r.State == state }
}

func TestTwoProgramsOnOneSlotAreBothNamed(t *testing.T) {
	eachRelease(t, func(t *testing.T, r lab.Release) {
		for name, noLog := range map[string]bool{"with a log": false, "with none": true} {
			t.Run(name, func(t *testing.T) {
				server := start(t, lab.Options{Release: r, Args: oneSlot, UID: plainUser, NoLog: noLog}, longContext)
				w := watch(t, lab.NewUserAs(t, plainUser), "--interval", "250ms", server.URL)
				agent := call(t, "agent", plainUser, server.Client, endless)
				untilRequest(t, w, "the agent's reply", from("agent", requests.Decode))
				editor := call(t, "editor", plainUser, server.Client, endless)
				queued, both := untilRequest(t, w, "the editor to wait", from("editor", requests.Queued))

				working := slices.IndexFunc(both.Requests, from("agent", requests.Decode))
				if len(both.Requests) != 2 || working < 0 || maybe.Value(both.Servers[0].Queued) != 1 {
					t.Fatalf("a queue of %d: %s", maybe.Value(both.Servers[0].Queued), lab.JSON(both.Requests))
				}
				if maybe.Value(queued.Caller.PID) != editor.PID || maybe.Value(both.Requests[working].Caller.PID) != agent.PID {
					t.Errorf("the agent is process %d and the editor %d: %s", agent.PID, editor.PID, lab.JSON(both.Requests))
				}
				agent.Kill()
				served, _ := untilRequest(t, w, "the editor's reply", func(r monitor.Request) bool {
					return from("editor", requests.Decode)(r) && r.Slot != nil
				})
				if served.ID != queued.ID {
					t.Errorf("it was queued as %s, and is served as %s", queued.ID, served.ID)
				}
			})
		}
	})
}

func TestAnotherUsersProgramGoesByItsUser(t *testing.T) {
	t.Parallel()
	server := start(t, lab.Options{Release: lab.NewestLlama, UID: plainUser}, longContext)
	w := watch(t, lab.NewUserAs(t, plainUser), "--interval", "250ms", server.URL)
	call(t, "private", plainUser+1, server.Client, endless)
	untilRequest(t, w, "a caller named for its user", from(fmt.Sprint("uid ", plainUser+1), requests.Decode))
}

func TestFrozenServerWithACallerIsNotIdle(t *testing.T) {
	t.Parallel()
	server := start(t, lab.Options{Release: lab.NewestLlama}, "4096")
	w := watch(t, lab.NewUser(t), "--interval", "250ms", server.URL)
	server.Signal(syscall.SIGSTOP)
	call(t, "editor", 0, server.Client, 5)
	waiting, _ := untilRequest(t, w, "the editor to wait", func(r monitor.Request) bool {
		return callerOf(r) == "editor" && w.Seen[len(w.Seen)-1].Time.Sub(r.Started).Seconds() > 0.5
	})
	for range 6 {
		if s := w.Next(t).Servers[0]; s.State == monitor.Idle {
			t.Fatalf("it is shown as %s", s.State)
		}
	}
	server.Signal(syscall.SIGCONT)
	if rows := untilEnded(t, w, 1); len(rows) != 1 || rows[0].ID != waiting.ID || rows[0].State != requests.Done {
		t.Errorf("%s", lab.JSON(rows))
	}
}

// silentServer lists a model as OpenAI does, and answers a request once it is let go.
func silentServer(t *testing.T) (client *lab.Client, letGo func()) {
	t.Helper()
	gate := make(chan struct{})
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"object":"list","data":[{"id":"chat","object":"model"}]}`)
	})
	routes.HandleFunc("POST /completion", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-gate:
			fmt.Fprint(w, strings.Repeat("ok ", 300))
		case <-t.Context().Done():
		}
	})
	return &lab.Client{URL: lab.Serve(t, routes)}, func() { close(gate) }
}

func TestServerThatShowsNothingIsBusyForItsCaller(t *testing.T) {
	t.Parallel()
	client, letGo := silentServer(t)
	w := lab.NewUser(t).Watch(t, "--interval", "250ms", client.URL)
	w.UntilState(t, monitor.Up)
	call(t, "notes", 0, client, 5)
	running, in := untilRequest(t, w, "its caller", from("notes", requests.Prompt))
	if in.Servers[0].State != monitor.Busy {
		t.Errorf("it is %s", in.Servers[0].State)
	}
	letGo()
	if rows := untilEnded(t, w, 1); len(rows) != 1 || rows[0].ID != running.ID || rows[0].GenTokens != nil {
		t.Errorf("%s", lab.JSON(rows))
	}
	w.UntilState(t, monitor.Up)
}

func TestProgramNamedWithEscapeSequencesStaysText(t *testing.T) {
	t.Parallel()
	client, _ := silentServer(t)
	w := lab.NewUser(t).Watch(t, "--interval", "250ms", client.URL)
	w.UntilState(t, monitor.Up)
	call(t, "odd\x1b[2J\x1b]0;title\a\u009b31m\r\n\u202ename", 0, client, 5)
	row, _ := untilRequest(t, w, "its caller", func(r monitor.Request) bool { return r.Caller != nil })
	if name := callerOf(row); !strings.HasPrefix(name, "odd") || strings.ContainsAny(name, "\x1b\a\u009b\r\n\u202e") {
		t.Errorf("its name is %q", name)
	}
}
