package monitor

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	defaultInterval = 1250 * time.Millisecond
	// What is found this soon after the start was there before, and is no event.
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
	// link is why the host is out of reach, if it is.
	link string

	machine    *sample.Machine
	cpuPercent *float64
	servers    []*server
	// totals outlive their servers, so that they never fall.
	totals map[totalsKey]*totals

	// ended are the requests that did since the last snapshot, and lastRequest is the number in the newest id.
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
			h.cpuPercent = ratio(100*float64(min(s.Machine.CPUBusy-old.CPUBusy, s.Machine.CPUTotal-old.CPUTotal)), float64(s.Machine.CPUTotal-old.CPUTotal))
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

// start forgets the last collector's readings, whose clock no longer holds.
func (h *host) start(s sample.Sample) {
	if h.link != "" {
		h.raise(Event{Kind: WentUp, Summary: "is back"})
	}
	h.link = ""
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
	was := h.link
	h.link, h.wall = s.Link.Problem, s.Time
	if was == "" && h.link != "" {
		h.raise(Event{Kind: WentDown, Message: h.name + ": " + h.link, Summary: h.link})
	}
	return h.link != was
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
	out := Host{Name: h.name, Problem: maybe.NonZero(h.link), GPUs: []GPU{}, Notes: []sample.Note{}}
	if h.link != "" {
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
