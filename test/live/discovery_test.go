package live

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestServersAreFoundAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	lab.Llama9222.Path(t)
	if !lab.Isolated(t) {
		return
	}
	user := lab.NewUser(t)
	w := user.Watch(t, fast...)
	if first := w.Next(t); len(first.Servers) != 0 || len(first.Hosts) != 1 || first.Hosts[0].CPUPercent == nil {
		t.Fatal("with no server, the first snapshot should have the host's figures alone")
	}

	var servers []*lab.Server
	for _, r := range lab.Installed(t) {
		servers = append(servers, startLoaded(t, r, lab.Tiny, 0))
	}
	// With no --port, only its listening socket or its environment tells where it is.
	hidden := lab.Start(t, lab.Command{Args: []string{lab.Llama9222.Path(t), "-m", lab.Tiny.Path(t), "-t", "1"}, Env: []string{"LLAMA_ARG_PORT=4321"}})
	servers = append(servers, &lab.Server{Process: hidden, Client: &lab.Client{URL: "http://127.0.0.1:4321"}})
	var snapshot monitor.Snapshot
	for _, server := range servers {
		snapshot = w.Until(t, server.URL, func(s monitor.Snapshot) bool { return at(s, server.URL).State == monitor.Idle })
		if got := value(at(snapshot, server.URL).Engine); (got == "ollama") != server.Ollama {
			t.Errorf("%s is taken for %q", server.Release, got)
		}
	}
	// Ollama's runners are no servers of their own.
	if len(snapshot.Servers) != len(servers) {
		t.Errorf("%d entries for %d servers", len(snapshot.Servers), len(servers))
	}
	if s := only(t, user.Watch(t, "4321").Next(t)); value(s.URL) != "http://127.0.0.1:4321" {
		t.Errorf("with a target, %q is watched", value(s.URL))
	}

	for _, server := range servers {
		server.Kill()
	}
	for _, server := range servers {
		w.Until(t, server.URL+" to go", func(s monitor.Snapshot) bool {
			state := at(s, server.URL).State
			return state == "" || state == monitor.Down
		})
	}
}

func TestUsualPortsAreNotTriedBlindly(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	var connections atomic.Int64
	for _, port := range []string{"8080", "8000", "11434", "30000"} {
		listen(t, "127.0.0.1:"+port, &http.Server{Handler: lab.MockLlama("stranger"), ConnState: func(net.Conn, http.ConnState) { connections.Add(1) }})
	}
	result := lab.NewUser(t).Run(t)
	if connections.Load() != 0 {
		t.Error("llmtop connected to a program that it did not recognise")
	}
	if result.Code != 0 || !strings.Contains(result.Stdout+result.Stderr, "llmtop ") {
		t.Errorf("with no server it should say how to name one: %+v", result)
	}
}

func listen(t *testing.T, address string, server *http.Server) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	lab.Check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func TestOllamaHostNamesAServer(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	for spelling, want := range map[string]string{
		"0.0.0.0":           "http://127.0.0.1:11434",
		":11500":            "http://127.0.0.1:11500",
		"127.0.0.2":         "http://127.0.0.2:11434",
		`"127.0.0.2:11500"`: "http://127.0.0.2:11500",
		"http://127.0.0.2":  "http://127.0.0.2",
	} {
		user := lab.NewUser(t)
		user.Env = append(user.Env, "OLLAMA_HOST="+spelling)
		s := only(t, user.Watch(t, "--interval", "250ms").Until(t, "an entry", func(s monitor.Snapshot) bool { return len(s.Servers) > 0 }))
		if got := strings.TrimSuffix(value(s.URL), ":80"); got != want {
			t.Errorf("OLLAMA_HOST=%s is taken for %q, want %q", spelling, got, want)
		}
	}
}

// Neither the user's key nor the one on the command line, which is another user's secret.
func TestKeyIsNotSentToAServerThatWasOnlyFound(t *testing.T) {
	t.Parallel()
	lab.NeedRoot(t)
	if !lab.Isolated(t) {
		return
	}
	const key = "key-5be1d0"
	lab.StartLlama(t, lab.Options{Args: []string{"--api-key", key}, UID: 61001})
	user := lab.NewUser(t)
	user.Env = append(user.Env, "LLMTOP_API_KEY="+key)
	w := user.Watch(t)
	w.UntilState(t, monitor.Unauthorized)
	checkNotShown(t, user, []string{key}, user.Run(t, "doctor"), user.Run(t, "watch", "--json", "--count", "1"))
}
