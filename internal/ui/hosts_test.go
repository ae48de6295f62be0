package ui

import (
	"testing"

	"llmtop/internal/monitor"
)

const refused = "ssh: connect to host 127.0.0.1 port 2223: Connection refused"

func TestHostThatIsDownTellsItsWholeReason(t *testing.T) {
	far := monitor.Host{Name: "gpu-a", Problem: new(refused)}
	const reason = `× gpu-a is down: ssh: connect to host 127.0.0.1 port 2223: Connection\s+refused`

	s := newScreen(80, 24, Options{})
	s.give(&monitor.Snapshot{Time: at(0), Hosts: []monitor.Host{far}})
	s.shows(t, reason, `keeps trying`).hides(t, `No LLM server`)
	s.give(&monitor.Snapshot{Time: at(1), Hosts: []monitor.Host{far, machine()}})
	s.shows(t, reason, `No LLM server`)

	dropped := bare(3)
	dropped.Hosts[0].Problem = new(refused)
	dropped.Servers[0].State, dropped.Servers[0].Problem = monitor.Down, new("its host is out of reach")
	s = newScreen(80, 24, Options{}).play(bare, 0, 3)
	s.give(dropped)
	s.shows(t, `× box is down: `+refused)
}

func TestHostsOwnEventNamesItOnce(t *testing.T) {
	s, first := newScreen(120, 24, Options{}), bare(0)
	first.Hosts = append(first.Hosts, monitor.Host{Name: "gpu-a"})
	first.Events = []monitor.Event{
		{Time: at(0), Kind: monitor.WentDown, Host: "gpu-a", Message: "gpu-a: " + refused},
		{Time: at(0), Kind: monitor.WentUp, Host: "gpu-a", Message: "gpu-a is back"},
	}
	s.give(first)
	s.keys("e").shows(t, `up +gpu-a  is back`, `down +gpu-a  ssh: connect`, `(?m)^ gpu-a is back`)
}
