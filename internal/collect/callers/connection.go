package callers

import (
	"net/netip"
	"time"

	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

const (
	// A request for work has headers and a body. Less is a bare GET, or a WebSocket's pong.
	leastRequest = 120
	// What is answered sooner was a question, such as for the list of models,
	// or it was sent only the headers of a stream.
	leastWork = 5 * time.Millisecond
	// A stream's headers come in one segment, and a ping that keeps it open is smaller than any token's chunk.
	mostHeaders = 400
	mostPing    = 64
	// Health checks are smaller than this. Few requests but a prompt are larger than largeRequest.
	mostHealthCheck = 200
	largeRequest    = 1024
	// A reply in fewer segments is headers and one body.
	leastStream = 3
	// A stream has stopped once it is silent for several of its usual gaps, within these bounds.
	gapsOfSilence = 4
	leastSilence  = 400 * time.Millisecond
	mostSilence   = 5 * time.Second
	// A request that is still coming in shows a later last byte. Less than this is the rounding of the kernel's clock.
	clockTick = 10 * time.Millisecond
)

// connection follows the requests on one connection, of which HTTP/1 allows one at a time.
type connection struct {
	link
	call call
	// who is zero until it was looked for.
	who identity
	// worked is set once it has carried a call that took time.
	worked bool
	// readings counts those that have had it.
	readings int
	// unconfirmed is set for the first reading of one that can be docker-proxy's inner half.
	unconfirmed bool
}

// call is a connection's latest request.
type call struct {
	// id is zero until it is told of.
	id            int64
	phase         sample.CallPhase
	arrived, sent time.Time
	// base is the connection's traffic before it.
	base probe.Traffic
	// in and out are as in a sample.Call.
	in, out int64
	// moved is set in the reading that changed its phase.
	moved bool
}

// update takes in a reading. The connections were last read at before, which is zero the first time.
func (c *connection) update(l link, now, before time.Time) {
	last := c.Traffic
	c.link, c.unconfirmed = l, false
	c.readings++
	was := c.call.phase
	switch {
	case l.blind:
		if was == "" {
			c.call = call{phase: sample.CallConnected, arrived: now}
		}
		return
	case l.BytesReceived == last.BytesReceived:
		c.follow(last, now)
	case was == sample.CallWaiting && l.SegmentsSent == last.SegmentsSent: // more of the same request
		c.call.arrived = now.Add(-l.SinceReceived)
	default:
		c.begin(last, now, before)
		was = ""
	}
	c.call.moved = c.call.phase != was
	streams := c.requestBytes() >= leastRequest && c.call.phase == sample.CallStreaming
	if streams || c.took() >= 4*clockTick {
		c.worked = true
	}
}

func (c *connection) requestBytes() uint64 { return c.BytesReceived - c.call.base.BytesReceived }

// took is the time from the request to the latest byte of its reply.
func (c *connection) took() time.Duration {
	if c.call.sent.IsZero() {
		return 0
	}
	return c.call.sent.Sub(c.call.arrived)
}

// begin starts a call for a request that came since the last reading.
func (c *connection) begin(last probe.Traffic, now, before time.Time) {
	olderReplyOpen := c.call.phase != "" && c.call.phase != sample.CallAnswered
	c.worked = c.worked || c.call.phase == sample.CallWaiting
	c.call = call{arrived: now.Add(-c.SinceReceived), base: last}
	in, out := int64(c.SegmentsReceived-last.SegmentsReceived), int64(c.SegmentsSent-last.SegmentsSent)
	if in > 1 && out > 0 && !before.IsZero() {
		c.call.in = in
		if !olderReplyOpen {
			c.call.out = out
		}
	}
	// A caller acknowledges only what it is sent, so a later acknowledgement shows that the reply came last.
	tied := c.SinceSent == c.SinceReceived && c.SinceAcknowledged >= c.SinceReceived
	followsAnother := olderReplyOpen || in > 1
	likelyWork := c.worked || out >= 2*leastStream || c.requestBytes() >= largeRequest
	switch {
	case out == 0 || c.SinceSent > c.SinceReceived:
		c.call.phase = sample.CallWaiting
	case tied && followsAnother && likelyWork:
		c.call.phase = sample.CallUnsure
	default:
		c.replied(now)
		return
	}
	c.call.base.SegmentsSent, c.call.base.BytesSent = c.SegmentsSent, c.BytesSent
}

// follow goes on with a call while no new request has come.
func (c *connection) follow(last probe.Traffic, now time.Time) {
	segments := uint64(c.SegmentsSent - last.SegmentsSent)
	onlyPings := c.call.phase == sample.CallOpened && c.BytesSent-last.BytesSent <= segments*mostPing
	gotMore := segments > 0 && !onlyPings
	if gotMore || c.call.phase == sample.CallStreaming {
		c.replied(now)
	}
}

// replied sets the phase of a call that has had some reply.
func (c *connection) replied(now time.Time) {
	c.call.sent = now.Add(-c.SinceSent)
	segments := c.SegmentsSent - c.call.base.SegmentsSent
	atOnce := c.took() < leastWork && c.call.phase == ""
	silence := min(max(gapsOfSilence*c.took()/time.Duration(max(segments, 1)), leastSilence), mostSilence)
	switch {
	case c.onlyHeaders(), atOnce:
		c.call.phase = sample.CallOpened
	case int64(segments) >= leastStream+c.call.in && c.SinceSent < silence: // earlier requests had replies too
		c.call.phase = sample.CallStreaming
	default:
		c.call.phase = sample.CallAnswered
	}
}

// onlyHeaders reports whether all that the call has had can be the headers of a stream.
func (c *connection) onlyHeaders() bool {
	return c.SegmentsSent-c.call.base.SegmentsSent == 1 && c.BytesSent-c.call.base.BytesSent <= mostHeaders
}

// worthListing leaves out what is idle, and questions that were answered at once:
// a health check each second would fill the history.
func (c *connection) worthListing() bool {
	size := c.requestBytes()
	told := c.call.id != 0
	mayBeWork := told || size >= leastRequest
	switch c.call.phase {
	case sample.CallConnected, sample.CallWaiting:
		return c.blind || size >= mostPing
	case sample.CallOpened:
		streamBegins := c.onlyHeaders() && size >= mostHealthCheck
		return told || c.worked || size >= largeRequest || streamBegins
	case sample.CallAnswered:
		return c.call.moved && mayBeWork
	}
	return mayBeWork
}

// noCaller holds for docker-proxy's inner half, and for an llmtop's poll that lacks its mark, as from within a container.
func (c *connection) noCaller() bool {
	poll := c.who.name == "llmtop" && c.requestBytes() < mostHealthCheck
	proxy := c.inner && c.who.name == "docker-proxy"
	return poll || proxy || c.unconfirmed
}

// describe is the call as a sample has it.
func (c *connection) describe(now time.Time) sample.Call {
	call := sample.Call{
		ID: c.call.id, Phase: c.call.phase, Name: c.who.name, PID: c.who.pid,
		ArrivedMs: now.Sub(c.call.arrived).Milliseconds(),
		Bytes:     int64(c.requestBytes()), In: c.call.in, Out: c.call.out,
	}
	// The counts are of one span between readings, so they are told once.
	c.call.in, c.call.out = 0, 0
	if !c.call.sent.IsZero() {
		call.SentMs = now.Sub(c.call.sent).Milliseconds()
	}
	if address := c.caller.Addr(); address != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		call.Address = address.String()
	}
	return call
}
