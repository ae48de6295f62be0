// Package scene holds what the screen knows, and what the user has picked in it: the snapshot on
// screen, the past, the selected server and the charts' stretch of time. The views share one scene.
package scene

import (
	"maps"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Scene is not safe for concurrent use.
type Scene struct {
	// Interval is the time between snapshots.
	Interval time.Duration
	// Recorded is set when the snapshots come from a recording.
	Recorded bool
	// Paused holds Shown still, while Latest moves on.
	Paused        bool
	Latest, Shown *monitor.Snapshot
	// Began is the time of the first live snapshot.
	Began time.Time

	Past   timeline.Timeline
	Detail Detail
	Window Window

	Servers  Servers
	Requests Requests
	Events   Events

	// kept goes on changing in a pause, while held is the copy that is shown then.
	kept kept
	held *kept
}

// kept is what outlasts the snapshot that told of it.
type kept struct {
	last  map[timeline.Key]Last
	today today
}

func (s *Scene) onScreen() *kept {
	if s.held != nil {
		return s.held
	}
	return &s.kept
}

// New returns a scene that has seen nothing yet.
func New(interval time.Duration, recorded bool) *Scene {
	nothing := &monitor.Snapshot{}
	return &Scene{Interval: interval, Recorded: recorded, Latest: nothing, Shown: nothing, kept: kept{last: map[timeline.Key]Last{}}}
}

// Now is the time on screen.
func (s *Scene) Now() time.Time { return s.Shown.Time }

// Take notes a snapshot. It reports whether that tells of a death that has only just happened.
func (s *Scene) Take(snapshot *monitor.Snapshot) (ring bool) {
	s.Latest = snapshot
	if s.Began.IsZero() && !s.Recorded {
		s.Began = snapshot.Time
	}
	s.Past.Add(snapshot, s.Interval)
	s.Requests.take(snapshot)
	s.kept.today.add(snapshot, s.Interval)
	s.keepLast(snapshot)
	// A recording that is paused sends a snapshot only after a seek.
	if !s.Paused || s.Recorded {
		s.show()
	}
	return s.Events.take(snapshot)
}

// SetPaused holds the screen still, or lets it catch up.
func (s *Scene) SetPaused(paused bool) {
	s.Paused = paused
	s.show()
	s.held = nil
	if paused && !s.Recorded {
		s.held = &kept{maps.Clone(s.kept.last), today{day: s.kept.today.day, totals: maps.Clone(s.kept.today.totals)}}
	}
}

func (s *Scene) show() {
	s.Shown = s.Latest
	s.Requests.show(s.Shown.Requests)
	s.Servers.fill(s.Shown.Servers)
}

// Forget drops all of the past, as before a seek.
func (s *Scene) Forget() {
	s.Past = timeline.Timeline{}
	s.Requests = Requests{}
	s.kept.today = today{}
	s.Events.forget()
	clear(s.kept.last)
}

// Follow takes the charts back to the present.
func (s *Scene) Follow() {
	s.Window.follow()
	s.Settle()
}

// Settle drops the row of a server that is gone, once its past is no longer looked at.
func (s *Scene) Settle() {
	if s.Servers.gone != nil && !s.Window.Scrolled() {
		s.Servers.gone = nil
		s.Servers.fill(s.Shown.Servers)
	}
}

// HostOf is the host of a server.
func (s *Scene) HostOf(server *monitor.Server) *monitor.Host {
	for i := range s.Shown.Hosts {
		if s.Shown.Hosts[i].Name == server.Host {
			return &s.Shown.Hosts[i]
		}
	}
	return &monitor.Host{Name: server.Host}
}

// GPUsOf are those that a server holds memory on.
func (s *Scene) GPUsOf(server *monitor.Server) []monitor.GPU {
	var gpus []monitor.GPU
	for _, gpu := range s.HostOf(server).GPUs {
		if slices.Contains(server.GPUs, gpu.Index) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus
}

// ServerByID is the first entry of a server, or nil if it is not on screen.
func (s *Scene) ServerByID(id string) *monitor.Server {
	for i := range s.Shown.Servers {
		if s.Shown.Servers[i].ID == id {
			return &s.Shown.Servers[i]
		}
	}
	return nil
}

// ProblemOf is why a server cannot be read, or "". Its host's problem comes first, as the cause.
func (s *Scene) ProblemOf(server *monitor.Server) string {
	host := s.HostOf(server)
	switch {
	case server.Problem == nil:
		return ""
	case host.Problem != nil:
		return Outage(host)
	}
	return *server.Problem
}

// Outage tells in full why a host is down.
func Outage(h *monitor.Host) string { return h.Name + " is down: " + *h.Problem }
