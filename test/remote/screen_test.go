//go:build linux

package remote

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

// recordEnd kills a server while `llmtop serve` runs on the far machine.
func (m *machine) recordEnd(t *testing.T, server *lab.Server) {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", lab.FreePort(t))
	service := m.far.Start(t, "serve", "--listen", address)
	becomes := func(state string) {
		lab.Until(t, state, func() bool {
			_, body := (&lab.Client{URL: "http://" + address}).Get(t, "/metrics")
			return strings.Contains(body, `state="`+state+`"} 1`)
		})
	}
	becomes("idle")
	server.Kill()
	becomes("down")
	service.Stop(t, syscall.SIGTERM)
}

func TestScreenLearnsWhatADropHid(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	s := terminal.Run(t, m.near.Command(t, "ssh://far")).See(`far +CPU`)
	m.cable.dead.Store(true)
	m.cable.cut()
	server := lab.StartLlama(t, lab.Options{})
	m.recordEnd(t, server)
	m.cable.dead.Store(false)
	m.cable.cut()
	s.Press("e").See(fmt.Sprintf(`\d\d:\d\d:\d\d.*:%d`, server.Port)).Press("qq").Exits(0)
}

func TestScreenHasTheRemoteHistory(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	server := lab.StartLlama(t, lab.Options{})
	m.recordEnd(t, server)

	r := m.near.Run(t, "events", "--json", "--since", "1h", "ssh://far")
	if !strings.Contains(r.Stdout, fmt.Sprintf(`"host":"far","server_id":"far/%d"`, server.Port)) || !strings.Contains(r.Stdout, `"kind":"gap","host":"far"`) {
		t.Errorf("events: %+v", r)
	}
	terminal.Run(t, m.near.Command(t, "ssh://far")).See("far").Press("e").See(fmt.Sprintf(`\d\d:\d\d:\d\d.*:%d`, server.Port)).Press("qq").Exits(0)
	nothingLeft(t)
}

func TestMeasurementRunsThere(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.install(t)
	lab.StartLlama(t, lab.Options{})
	terminal.Run(t, m.near.Command(t, "ssh://far")).See("idle").Press("m").See(`\d GB/s`).Press("q").Exits(0)
	there, _ := filepath.Glob(m.far.StateDir + "/bandwidth*")
	if here, _ := filepath.Glob(m.near.StateDir + "/bandwidth*"); len(there) == 0 || len(here) > 0 {
		t.Errorf("saved there: %v, and here: %v", there, here)
	}
}
