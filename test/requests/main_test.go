// Package requests tests the list of requests from outside: the llmtop binary against real servers and real callers.
package requests

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for rounds to pass, so more fit than there are cores.
	_ = flag.Set("test.parallel", "4")
	os.Exit(m.Run())
}

const (
	// plainUser has no rights, and needs no account.
	plainUser = 61001
	// endless is more tokens than a test waits for, and longContext has room for them.
	endless     = 30_000
	longContext = "32768"
)

var releases = []lab.Release{lab.NewestLlama, lab.Llama9222, lab.Ollama40}

func eachRelease(t *testing.T, test func(*testing.T, lab.Release)) {
	t.Parallel()
	lab.Each(t, func(r lab.Release) bool { return slices.Contains(releases, r) }, func(t *testing.T, r lab.Release) {
		t.Parallel()
		test(t, r)
	})
}

// start runs the tiny model with that context. On Ollama it has one slot and is loaded.
func start(t *testing.T, o lab.Options, context string) *lab.Server {
	t.Helper()
	if !o.Release.IsOllama() {
		o.Args = append([]string{"-c", context}, o.Args...)
		return lab.StartLlama(t, o)
	}
	o.Args = nil
	server := lab.StartOllama(t, o)
	server.Create(t, "lab", lab.Tiny, "num_ctx "+context)
	server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
	return server
}

var oneSlot = []string{"-np", "1"}

// watch returns once llmtop has found the server idle.
func watch(t *testing.T, user *lab.User, args ...string) *lab.Watch {
	t.Helper()
	w := user.Watch(t, args...)
	w.UntilServer(t, "an idle model", func(s monitor.Server) bool { return s.State == monitor.Idle && s.Model != nil })
	return w
}

// curlAs is curl under another name, which is the one that llmtop should show.
func curlAs(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(lab.TempDir(t, 0), name)
	lab.Check(t, os.Symlink(lab.Program(t, "curl"), path))
	return path
}

// asking is curl's arguments for a streamed reply of so many tokens.
func asking(c *lab.Client, url string, tokens int) []string {
	path, request := "/completion", map[string]any{"prompt": lab.Prompt(40, 1), "stream": true, "n_predict": tokens}
	if c.Ollama {
		path, request["model"], request["raw"], request["options"] = "/api/generate", c.Model, true, map[string]int{"num_predict": tokens}
	}
	body, _ := json.Marshal(request)
	return []string{"--silent", "--output", os.DevNull, "--data", string(body), url + path}
}

// call sends a request from a program of that name.
func call(t *testing.T, name string, uid int, c *lab.Client, tokens int) *lab.Process {
	t.Helper()
	return lab.Start(t, lab.Command{Args: append([]string{curlAs(t, name)}, asking(c, c.URL, tokens)...), UID: uid})
}

// untilRequest takes snapshots until one has a request that meets the condition.
func untilRequest(t *testing.T, w *lab.Watch, what string, holds func(monitor.Request) bool) (found monitor.Request, in monitor.Snapshot) {
	t.Helper()
	in = w.Until(t, what, func(s monitor.Snapshot) bool { return slices.ContainsFunc(s.Requests, holds) })
	return in.Requests[slices.IndexFunc(in.Requests, holds)], in
}

func callerOf(r monitor.Request) string { return maybe.Value(r.Caller).Name }

// ended are the finished requests of some snapshots, in the order in which they started.
func ended(snapshots []monitor.Snapshot) (list []monitor.Request) {
	for _, s := range snapshots {
		for _, r := range s.Requests {
			if r.State.Ended() {
				list = append(list, r)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b monitor.Request) int { return a.Started.Compare(b.Started) })
	return list
}

// untilEnded waits for that many finished requests, and then until no other is in flight.
func untilEnded(t *testing.T, w *lab.Watch, n int) []monitor.Request {
	t.Helper()
	w.Until(t, "the requests to end", func(monitor.Snapshot) bool { return len(ended(w.Seen)) >= n })
	w.Fresh(t)
	w.Until(t, "a round with no request", func(s monitor.Snapshot) bool { return len(s.Requests) == 0 })
	return ended(w.Seen)
}

// events are those of a kind, each as it was last told.
func events(snapshots []monitor.Snapshot, kind monitor.Kind) (list []monitor.Event) {
	for _, s := range snapshots {
		list, _ = monitor.Update(list, s.Events)
	}
	return slices.DeleteFunc(list, func(e monitor.Event) bool { return e.Kind != kind })
}

func hasNote(r monitor.Request, code sample.NoteCode) bool {
	return slices.ContainsFunc(r.Notes, func(n sample.Note) bool { return n.Code == code })
}
