// Package monitor turns samples into snapshots: rates, states, ceilings,
// verdicts and events. It does no I/O and reads no clock, so live, replayed and
// remote samples give the same figures.
package monitor

import (
	"slices"
	"time"

	"llmtop/internal/sample"
)

// Monitor is the state that samples build up. The zero value is ready to use.
type Monitor struct {
	hosts []*host
	// pacer is the host whose ticks trigger the snapshots.
	pacer *host
	// awaited names the hosts that have yet to give their first rates, or to fail.
	awaited []string
}

// Await marks snapshots as Pending until this host has ended two rounds, or its link is down.
// A host is in no snapshot before its first sample, so nothing else shows that it is missing.
func (m *Monitor) Await(host string) { m.awaited = append(m.awaited, host) }

// Feed applies a sample, and returns a snapshot when one is due: once a round
// however many hosts tick, and at once for a kill or a lost link.
func (m *Monitor) Feed(s sample.Sample) (Snapshot, bool) {
	due := m.Apply(s)
	if s.Tick != nil {
		// A host that ticks twice between snapshots takes over from one that fell silent.
		h := m.host(s.Host)
		if m.pacer == nil || m.pacer == h || h.ticksUnseen > 1 {
			m.pacer, due = h, true
		}
	}
	if !due {
		return Snapshot{}, false
	}
	return m.Tick(s.Time), true
}

// Apply takes in a sample, and reports whether it should be shown at once.
func (m *Monitor) Apply(s sample.Sample) (urgent bool) {
	if s.Gone != nil && s.Server == "" {
		m.hosts = slices.DeleteFunc(m.hosts, func(h *host) bool { return h.name == s.Host })
		m.pacer = nil
		return false
	}
	return m.host(s.Host).apply(s)
}

// Tick returns what is known now, with the events since the last call.
func (m *Monitor) Tick(t time.Time) Snapshot {
	snapshot := Snapshot{Schema: Schema, Time: stamp(t), Hosts: []Host{}, Servers: []Server{}, Requests: []Request{}, Events: []Event{}}
	for _, h := range m.hosts {
		snapshot.Hosts = append(snapshot.Hosts, h.describe())
		for _, s := range h.servers {
			snapshot.Servers = append(snapshot.Servers, s.entries()...)
		}
		snapshot.Requests = append(snapshot.Requests, h.takeRequests()...)
		snapshot.Events = append(snapshot.Events, h.events...)
		h.events, h.ticksUnseen = nil, 0
		if h.rounds >= 2 || h.linkProblem != "" {
			m.awaited = slices.DeleteFunc(m.awaited, func(name string) bool { return name == h.name })
		}
	}
	snapshot.Pending = len(m.awaited) > 0
	slices.SortStableFunc(snapshot.Events, byTime)
	return snapshot
}

func (m *Monitor) host(name string) *host {
	for _, h := range m.hosts {
		if h.name == name {
			return h
		}
	}
	h := &host{name: name, interval: defaultInterval, totals: map[totalsKey]*totals{}}
	m.hosts = append(m.hosts, h)
	return h
}
