package monitor

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	defaultInterval = 1250 * time.Millisecond
	// A server that is found this soon after the start was there before, and raises no event.
	settleTime = 3 * time.Second
)

type host struct {
	name     string
	interval time.Duration
	started  time.Time
	// bootID is empty where the system has none.
	bootID string
	// now and wall are the times of its latest sample.
	now  time.Duration
	wall time.Time
	// tickAt is when its last round ended, and rounds counts those so far.
	tickAt time.Duration
	rounds int64
	// linkProblem is why the host is out of reach; empty if it is not.
	linkProblem string

	machine    *sample.Machine
	cpuPercent *float64
	servers    []*server
	// totals outlive their servers, so that they never fall.
	totals map[totalsKey]*totals

	// ended has the requests that ended since the last snapshot. lastRequest is the number in the newest id.
	ended       []Request
	lastRequest int64

	events      []Event
	ticksUnseen int

	devices devices
	deaths  records
}

func (h *host) apply(s sample.Sample) (urgent bool) {
	if s.Link != nil {
		return h.setLink(s)
	}
	if s.Start != nil {
		h.handOver(s.Time)
	}
	h.now, h.wall = s.Mono, s.Time
	switch {
	case s.Start != nil:
		h.start(s)
	case s.Tick != nil:
		h.ticksUnseen++
		h.rounds++
		h.tickAt = h.now
		for _, srv := range h.servers {
			srv.closeRound()
		}
		h.closeDeaths()
	case s.Machine != nil:
		if old := h.machine; old != nil {
			total := s.Machine.CPUTotal - old.CPUTotal
			busy := min(s.Machine.CPUBusy-old.CPUBusy, total)
			h.cpuPercent = ratio(100*float64(busy), float64(total))
		}
		h.machine = s.Machine
	case s.GPUs != nil, s.Bandwidth != nil:
		h.applyDevice(s)
	case s.Death != nil:
		return h.applyDeath(s)
	case s.Gone != nil:
		h.servers = slices.DeleteFunc(h.servers, func(srv *server) bool { return srv.key == s.Server })
	default:
		srv := h.server(s.Server)
		if srv == nil && s.Found != nil {
			// The first round finds only what was there, however long a busy machine takes over it.
			late := h.now > settleTime && h.tickAt > 0
			srv = &server{host: h, key: s.Server, late: late}
			h.servers = append(h.servers, srv)
		}
		if srv != nil {
			srv.apply(s)
		}
	}
	return false
}

// start drops the last collector's readings, as the new one has another monotonic clock.
func (h *host) start(s sample.Sample) {
	if h.linkProblem != "" {
		h.raise(Event{Kind: WentUp, Summary: "is back"})
	}
	h.linkProblem = ""
	if s.Time.Equal(h.started) { // a recording repeats it in each file
		return
	}
	h.started, h.tickAt, h.servers, h.machine, h.cpuPercent = s.Time, 0, nil, nil, nil
	h.bootID = s.Start.BootID
	h.restartDeaths()
	for _, t := range h.totals {
		t.sweeping = false // an llmtop that was cut off or killed never said that its sweep ended
	}
	if s.Start.Interval > 0 {
		h.interval = s.Start.Interval
	}
}

func (h *host) setLink(s sample.Sample) (changed bool) {
	was := h.linkProblem
	h.linkProblem, h.wall = s.Link.Problem, s.Time
	if was == "" && h.linkProblem != "" {
		h.raise(Event{Kind: WentDown, Message: h.name + ": " + h.linkProblem, Summary: h.linkProblem})
	}
	return h.linkProblem != was
}

func (h *host) server(key string) *server {
	for _, s := range h.servers {
		if s.key == key {
			return s
		}
	}
	return nil
}

func (h *host) describe() Host {
	out := Host{Name: h.name, Problem: maybe.NonZero(h.linkProblem), GPUs: []GPU{}, Notes: []sample.Note{}}
	if h.linkProblem != "" {
		return out
	}
	if m := h.machine; m != nil {
		out.CPUPercent = h.cpuPercent
		out.MemoryUsedBytes, out.MemoryTotalBytes = &m.MemoryUsed, &m.MemoryTotal
		out.SwapUsedBytes, out.SwapTotalBytes = &m.SwapUsed, &m.SwapTotal
	}
	h.describeDevices(&out)
	return out
}
