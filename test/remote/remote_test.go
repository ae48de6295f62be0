//go:build linux

package remote

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

func TestRemoteServerIsCountedAndRecorded(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	server := lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	w := m.near.Watch(t, "ssh://far", "ssh://behind")
	first := w.Next(t)
	if len(first.Hosts) != 2 || len(first.Servers) != 2 || first.Servers[0].DecodeTokS == nil {
		t.Fatalf("the first snapshot is %+v", first)
	}
	tokens := server.Generate(t, lab.Request{Tokens: 300}).Wait(t)
	for _, host := range []string{"far", "behind"} {
		s := w.UntilServer(t, "the tokens on "+host, func(s monitor.Server) bool {
			return s.Host == host && s.GeneratedTokens != nil && *s.GeneratedTokens == int64(tokens)
		})
		if s.ID != fmt.Sprint(host, "/", server.Port) || s.MemoryBytes == nil {
			t.Errorf("got %+v", s)
		}
	}
	requestCrosses(t, w, server)
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", forwardedPort)); err == nil {
		conn.Close()
		t.Error("the config's forwarding opened a port")
	}
	w.Stop(t, syscall.SIGKILL)
	nothingLeft(t)
}

// requestCrosses waits for a request's caller, which sockets tell, and its cancelling, which only the log does.
func requestCrosses(t *testing.T, w *lab.Watch, server *lab.Server) {
	see := func(what string, holds func(monitor.Request) bool) {
		w.Until(t, what, func(s monitor.Snapshot) bool {
			return slices.ContainsFunc(s.Requests, func(r monitor.Request) bool { return r.ServerID == fmt.Sprint("far/", server.Port) && holds(r) })
		})
	}
	endless := server.Generate(t, lab.Request{Tokens: 30000})
	see("the caller", func(r monitor.Request) bool {
		return !r.State.Ended() && r.Caller != nil && maybe.Value(r.Caller.Address) == "127.0.0.1"
	})
	endless.Cancel()
	see("its cancelling", func(r monitor.Request) bool { return r.State == requests.Cancelled })
}

func TestDroppedLinkShowsAsDownAndComesBack(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	lab.StartLlama(t, lab.Options{})
	w := m.near.Watch(t, "--interval", "300ms", "ssh://far")
	w.UntilState(t, monitor.Idle)
	down := func() {
		t.Helper()
		s := w.Until(t, "the link to be down", func(s monitor.Snapshot) bool { return s.Hosts[0].Problem != nil })
		if len(s.Servers) != 1 || s.Servers[0].State != monitor.Down || s.Servers[0].DecodeTokS != nil || s.Hosts[0].CPUPercent != nil {
			t.Errorf("while down: %+v", s)
		}
	}
	m.cable.cut()
	down()
	w.UntilState(t, monitor.Idle)

	// Neither end is told of this one.
	m.cable.dead.Store(true)
	down()
	lab.Until(t, "the agent to give up", func() bool {
		agents, _ := running()
		return len(agents) == 0
	})
	if s := w.Fresh(t); s.Hosts[0].Problem == nil {
		t.Errorf("snapshots go on with %+v", s)
	}
	m.cable.dead.Store(false)
	m.cable.cut()
	w.UntilState(t, monitor.Idle)
	if downs := w.Events(monitor.WentDown); len(downs) != 2 {
		t.Errorf("two drops gave %+v", downs)
	}
	w.Stop(t, syscall.SIGTERM)
	nothingLeft(t)
}

func TestInstall(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	watch := []string{"watch", "--json", "--count", "1", "ssh://far"}
	if r := m.near.Run(t, watch...); r.Code != 1 || r.Stdout != "" || !strings.Contains(r.Stderr, "far") || !strings.Contains(r.Stderr, "--install") {
		t.Errorf("with no llmtop there: %+v", r)
	}
	for _, flags := range [][]string{{"--install"}, {"--install", "--from", m.near.Binary}, nil} {
		if r := m.near.Run(t, slices.Concat(watch, flags)...); r.Code != 0 || !strings.Contains(r.Stdout, `"name":"far"`) {
			t.Errorf("with %v: %+v", flags, r)
		}
	}
	if r := m.near.Run(t, slices.Concat(watch, []string{"--install", "--from", "/bin/true"})...); r.Code != 1 || !strings.Contains(r.Stderr, "does not run there") {
		t.Errorf("with another program: %+v", r)
	}
	here, _ := os.ReadFile(m.near.Binary)
	if there, err := os.ReadFile(m.far.Home + "/.local/bin/llmtop"); !bytes.Equal(here, there) {
		t.Errorf("the copy differs: %v", err)
	}
	nothingLeft(t)
}

func TestHostThatRefusesIsDownAndCostsOnlyItself(t *testing.T) {
	t.Parallel()
	lab.Program(t, "ssh")
	u := lab.NewUser(t)
	u.Env = append(u.Env, "LLMTOP_SSH=ssh -F /dev/null")
	w := u.Watch(t, fmt.Sprint("ssh://127.0.0.1:", lab.FreePort(t)), lab.Serve(t, lab.MockLlama("m")))
	s := w.Until(t, "the other server's rate", func(s monitor.Snapshot) bool { return len(s.Servers) == 1 && s.Servers[0].DecodeTokS != nil })
	if !slices.ContainsFunc(s.Hosts, func(h monitor.Host) bool { return h.Problem != nil && strings.Contains(*h.Problem, "refused") }) {
		t.Errorf("hosts are %+v", s.Hosts)
	}
	if r := u.Run(t, fmt.Sprint("ssh://127.0.0.1:", lab.FreePort(t))); !strings.Contains(r.Stdout, "refused") || strings.Contains(r.Stdout, "No server") {
		t.Errorf("alone: %+v", r)
	}
}

func TestBadNamesNeverReachSSH(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	u.Env = append(u.Env, "LLMTOP_SSH=sh -c 'touch ran'")
	for _, args := range [][]string{{"ssh://-V"}, {"ssh://-V@a"}, {"ssh://a;true"}, {"ssh://$(true)"}, {"ssh://"}, {"--install", "8080"}, {"--from", "x", "ssh://a"},
		{"--ssh", "touch ran | cat", "ssh://a"}} {
		r := u.Run(t, append([]string{"watch", "--count", "1"}, args...)...)
		if _, err := os.Stat(u.Home + "/ran"); r.Code != 2 || err == nil {
			t.Fatalf("%v gave %+v", args, r)
		}
	}
}
