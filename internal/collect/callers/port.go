package callers

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// mostCalls bounds the calls listed for one server. The oldest are kept.
const mostCalls = 256

// A list of up to mostRepeated calls is told again while one of them waits. That it still does
// shows that it was none of the requests which the log has told of in the meantime.
const mostRepeated = 16

// link is one reading of a connection, from the server's side.
type link struct {
	ends
	// cookie tells apart connections that have the same ends one after the other.
	cookie uint64
	probe.Traffic
	// at is when its counters were read. A list of many takes a while.
	at time.Time
	// blind is set where the counters cannot be read, and poll where the connection is an llmtop's.
	blind, poll bool
	// inner is set for a connection in the server's own network.
	inner bool
}

type ends struct{ server, caller netip.AddrPort }

// timestampOption is the room that TCP's timestamps take in each segment, where both ends use them.
const timestampOption = 12

func linkOf(s probe.Socket) link {
	poll := s.SegmentSize == sample.PollSegmentSize || s.SegmentSize == sample.PollSegmentSize-timestampOption
	return link{ends: ends{s.Local, s.Remote}, cookie: s.Cookie, Traffic: s.Traffic, at: time.Now(), poll: poll}
}

// waits reports whether the last bytes on a connection were a request's.
func (l link) waits() bool {
	receivedLast := l.BytesSent == 0 || l.SinceSent > l.SinceReceived
	return receivedLast && !l.poll && l.BytesReceived >= mostPing
}

// port follows the connections to one server.
type port struct {
	Server
	// index is its place in this round's list of servers.
	index int
	// bridged is set for a container that can be reached without going through Outer.
	bridged bool
	// cpu and innerTCP are as of the last round.
	cpu      time.Duration
	innerTCP probe.TCP

	connections map[ends]*connection
	// proxied has the inner connections that only carry on an outer one.
	proxied map[ends]bool
	// readAt is when its connections were last known, and readBefore the time before.
	readAt, readBefore time.Time
	lastID             int64

	// listed has the connections whose calls are to be told of, oldest first.
	listed []*connection
	// unlisted counts the waiting calls that are not, and unfollowed those of them that there was no room for at all.
	unlisted, unfollowed int64
	// told is the phase of each call under way in the last sample.
	told         map[int64]sample.CallPhase
	toldUnlisted int64
}

// samePorts holds where only the server's process, or what is known of it, has changed.
func (p *port) samePorts(s Server) bool {
	return p.Outer.Port() == s.Outer.Port() && p.InnerPort == s.InnerPort
}

// newPort goes on with the ids of the server's last port, if it had one.
// It keeps the connections too where it can, or each call under way would be told of twice.
func newPort(s Server, last *port) *port {
	p := &port{Server: s}
	if last != nil {
		p.lastID = last.lastID
	}
	if last != nil && last.samePorts(s) {
		p = last
		p.Server = s
	}
	if s.InnerPort != 0 {
		_, p.bridged = netns.BridgeAddress(s.PID)
	}
	return p
}

// need is what it takes to know a port's connections in this round.
type need int

const (
	needNothing need = iota
	needBacklog
	needReading
)

// need is told whether our network has had any traffic since the last round, and has any connection.
func (p *port) need(traffic, open bool) need {
	cpu := p.cpu
	if p.PID != 0 {
		p.cpu, _ = probe.CPUTime(p.PID)
	}
	mayHaveAccepted := p.PID == 0 || p.cpu != cpu
	if p.InnerPort != 0 {
		before := p.innerTCP
		p.innerTCP, _ = probe.ReadTCP(p.PID)
		mayHaveAccepted = p.innerTCP != before
		traffic = traffic || mayHaveAccepted
		open = open || p.innerTCP.Open > 0
	}
	// Only time shows that a stream has ended on a connection that stays open.
	streaming := slices.ContainsFunc(p.listed, func(c *connection) bool { return c.call.phase == sample.CallStreaming })
	unconfirmed := slices.ContainsFunc(p.listed, func(c *connection) bool { return c.unconfirmed })
	switch {
	case streaming, unconfirmed, traffic && len(p.connections) > 0:
		return needReading
	case !traffic || !open:
		return needNothing
	case mayHaveAccepted:
		return needReading
	}
	return needBacklog
}

// hasRoomFor keeps some room for the connections that are in use, so that a flood of silent ones does not hide them.
func (p *port) hasRoomFor(l link, taken int) bool {
	if taken < mostLinks {
		return true
	}
	const lately = 5 * time.Second
	known := p.connections[l.ends]
	underWay := known != nil && known.call.id != 0 && known.call.phase != sample.CallAnswered
	inUse := underWay || l.SinceReceived < lately || l.SinceSent < lately
	return inUse && taken < 2*mostLinks
}

// update takes in a reading of all its connections.
func (p *port) update(links []link, now time.Time) {
	p.readBefore, p.readAt = p.readAt, now
	if len(links) == 0 && len(p.connections) == 0 {
		return
	}
	known := p.connections
	p.connections = make(map[ends]*connection, len(links))
	p.listed, p.unlisted = p.listed[:0], p.unfollowed
	for _, l := range links {
		if l.poll {
			continue
		}
		c := known[l.ends]
		if c == nil || c.cookie != l.cookie {
			c = &connection{}
		}
		c.update(l, cmp.Or(l.at, now), p.readBefore)
		p.connections[l.ends] = c
		if c.worthListing() {
			p.listed = append(p.listed, c)
		}
	}
	slices.SortFunc(p.listed, func(a, b *connection) int {
		return cmp.Or(a.call.arrived.Compare(b.call.arrived), a.caller.Compare(b.caller))
	})
	for _, c := range p.listed[min(len(p.listed), mostCalls):] {
		if c.call.phase == sample.CallWaiting {
			p.unlisted++
		}
	}
	p.listed = p.listed[:min(len(p.listed), mostCalls)]
}

// news is nil while the last sample still holds.
func (p *port) news(now time.Time) *sample.Callers {
	if len(p.listed) == 0 && len(p.told) == 0 {
		return nil
	}
	news := &sample.Callers{Unlisted: p.unlisted, ReadMs: now.Sub(p.readAt).Milliseconds()}
	told := map[int64]sample.CallPhase{}
	changed := p.unlisted != p.toldUnlisted
	waiting := false
	for _, c := range p.listed {
		if c.noCaller() {
			continue
		}
		if c.call.id == 0 {
			p.lastID++
			c.call.id = p.lastID
		}
		call := c.describe(now)
		news.Calls = append(news.Calls, call)
		changed = changed || p.told[call.ID] != call.Phase
		waiting = waiting || call.Phase == sample.CallWaiting
		if call.Phase != sample.CallAnswered {
			told[call.ID] = call.Phase
		}
		if call.In > 0 && !p.readBefore.IsZero() {
			news.SinceMs = now.Sub(p.readBefore).Milliseconds()
		}
	}
	changed = changed || len(told) != len(p.told)
	p.told, p.toldUnlisted = told, p.unlisted
	repeated := waiting && len(news.Calls) <= mostRepeated
	if !changed && !repeated {
		return nil
	}
	return news
}
