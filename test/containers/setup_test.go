// Package containers tests llmtop on servers in real containers, and on real kills in them.
package containers

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

const (
	mib      = 1 << 20
	stranger = 61001
)

// These tests mostly wait for rounds, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

// A viewer is a way to run llmtop, with more or less in sight.
type viewer string

const (
	root viewer = "root"
	// member has the daemon's socket and no other right, and outsider not even that.
	member   viewer = "member"
	outsider viewer = "outsider"
	// distant sees only the daemon's API, as with Docker Desktop.
	distant viewer = "distant"
)

func (v viewer) user(t testing.TB, d *lab.Docker) *lab.User {
	t.Helper()
	u := lab.NewUser(t)
	switch v {
	case outsider:
		return lab.NewUserAs(t, stranger)
	case member:
		u = lab.NewUserAs(t, stranger)
		lab.Check(t, os.Chown(d.Socket, 0, stranger))
	case distant:
		script := fmt.Sprintf(`#!/bin/sh
exec unshare --pid --fork --kill-child --mount-proc sh -c 'mount --bind /dev/null /dev/kmsg; exec "$0" "$@"' %s "$@"`, u.Binary)
		u.Binary = u.Home + "/llmtop"
		lab.Check(t, os.WriteFile(u.Binary, []byte(script), 0o755))
	}
	u.Env = append(u.Env, "DOCKER_HOST="+d.Host)
	return u
}

// watchAs starts a watch for each viewer, and waits until all are under way.
func watchAs(t *testing.T, d *lab.Docker, viewers ...viewer) map[viewer]*lab.Watch {
	t.Helper()
	watches := map[viewer]*lab.Watch{}
	for _, v := range viewers {
		watches[v] = v.user(t, d).Watch(t)
	}
	for _, w := range watches {
		w.Next(t)
	}
	return watches
}

func llama(t testing.TB, model lab.Model, args ...string) []string {
	return append([]string{lab.Llama9222.Path(t), "-m", model.Path(t), "-t", "1", "-c", "2048"}, args...)
}

// runLlama starts a llama-server whose port is published, and waits until it is ready.
func runLlama(t testing.TB, d *lab.Docker, name string, port int, options []string, model lab.Model, args ...string) *lab.Client {
	t.Helper()
	d.Run(t, name, append(options, "--publish", fmt.Sprintf("127.0.0.1:%d:8080", port)), llama(t, model, append(args, "--host", "0.0.0.0")...)...)
	client := &lab.Client{URL: fmt.Sprintf("http://127.0.0.1:%d", port)}
	lab.Until(t, name+" to be ready", func() bool {
		status, _ := client.Get(t, "/health")
		return status == http.StatusOK
	})
	return client
}

func in(container string, state monitor.State) func(monitor.Server) bool {
	return func(s monitor.Server) bool {
		return s.Container != nil && *s.Container == container && s.State == state
	}
}

func noted(s monitor.Server, code string) bool {
	return slices.ContainsFunc(s.Notes, func(n sample.Note) bool { return string(n.Code) == code })
}

// about picks a server's events. The kernel's log can hold the kills of other tests.
func about(server string, events []monitor.Event) []monitor.Event {
	return slices.DeleteFunc(events, func(e monitor.Event) bool { return e.ServerID == nil || !strings.HasSuffix(*e.ServerID, "/"+server) })
}

// settle takes snapshots until a late or repeated event would have come.
func settle(t *testing.T, w *lab.Watch, since time.Time) {
	t.Helper()
	w.Until(t, "a few more rounds", func(s monitor.Snapshot) bool { return s.Time.Sub(since) > 4*time.Second })
}

// untilKills takes snapshots until a server has had so many kills. A busy daemon tells of them late.
func untilKills(t *testing.T, w *lab.Watch, server string, n int) {
	t.Helper()
	w.Until(t, "the kills of "+server, func(monitor.Snapshot) bool { return len(about(server, w.Events(monitor.OOMKill))) >= n })
}
