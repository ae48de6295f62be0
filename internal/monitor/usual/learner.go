package usual

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const (
	// A shorter reply's speed is mostly noise, and so is an estimate over a shorter time.
	leastReplyTokens   = 16
	leastEstimatedTime = 2 * time.Second
	// This many ended requests are kept, to count the streams that ran beside a reply.
	keptEnded = 256
)

// Learner adds the requests that end in snapshots to its Record. Its zero value is ready.
type Learner struct {
	Record
	ended []span
}

// span is when a request was in a slot.
type span struct {
	id, serverID               string
	started, firstToken, ended time.Time
}

// Add reports whether it learnt anything.
func (l *Learner) Add(s *monitor.Snapshot) (learnt bool) {
	if !slices.ContainsFunc(s.Requests, func(r monitor.Request) bool { return r.State.Ended() }) {
		return false
	}
	var running []span
	for i := range s.Requests {
		r := &s.Requests[i]
		switch {
		case r.State.Ended():
			l.ended = append(l.ended, spanOf(r, s.Time))
		case r.State != requests.Queued:
			running = append(running, spanOf(r, s.Time))
		}
	}
	all := slices.Concat(l.ended, running)
	for i := range s.Requests {
		group, fair := measure(&s.Requests[i], s, all)
		if fair {
			l.add(group)
			learnt = true
		}
	}
	l.ended = slices.Delete(l.ended, 0, max(0, len(l.ended)-keptEnded))
	return learnt
}

// spanOf ends at now for a request that is in flight.
func spanOf(r *monitor.Request, now time.Time) span {
	after := func(ms *float64, otherwise time.Time) time.Time {
		if ms == nil {
			return otherwise
		}
		return r.Started.Add(time.Duration(*ms * float64(time.Millisecond)))
	}
	s := span{id: r.ID, serverID: r.ServerID, started: after(r.QueueMs, r.Started), ended: after(r.TotalMs, now)}
	s.firstToken = after(r.TTFTMs, s.ended)
	if r.TTFTMs == nil && maybe.Value(r.GenTokens) > 0 { // it was generating when it was first seen
		s.firstToken = s.started
	}
	return s
}

// measure makes a group of one reply, if the request is a fair measure.
func measure(r *monitor.Request, s *monitor.Snapshot, others []span) (g Group, fair bool) {
	tokens, tokS := maybe.Value(r.GenTokens), maybe.Value(r.DecodeTokS)
	replied := r.State == requests.Done || r.State == requests.Cancelled
	if !replied || tokens < leastReplyTokens || tokS <= 0 {
		return g, false
	}
	own := spanOf(r, s.Time)
	rough := slices.Contains(r.Estimated, monitor.FigureDecodeTokS) && own.ended.Sub(own.firstToken) < leastEstimatedTime
	streams, steady := streamsDuring(own, others)
	at := slices.IndexFunc(s.Servers, func(e monitor.Server) bool {
		return e.ID == r.ServerID && e.Model != nil && *e.Model == maybe.Value(r.Model)
	})
	if rough || !steady || at < 0 {
		return g, false
	}
	e := &s.Servers[at]
	// With a prompt of unknown length this is the least depth, which can only make the usual speed too low.
	reply := Reply{Ended: own.ended, Depth: maybe.Value(r.PromptTokens) + tokens/2, TokS: tokS}
	if r.PromptTokens != nil {
		reply.Reach = reachOf(e, reply)
	}
	return Group{
		Subject: Subject{ServerID: e.ID, Model: *e.Model},
		Setup:   Setup{Version: maybe.Value(e.Version), Flags: e.Flags, Context: e.ContextTokens, GPUShare: e.GPUShare},
		Streams: streams, Doublings: doublings(reply.Depth), Replies: []Reply{reply},
	}, true
}

// reachOf is nil unless the ceiling comes from the machine's own bandwidth, as a later forecast's will.
func reachOf(e *monitor.Server, reply Reply) *ceiling.Reach {
	source := maybe.Value(e.CeilingSource)
	if e.Trace == nil || source == "" || source == sample.FromFlag {
		return nil
	}
	return e.Trace.Reach(reply.Depth, reply.TokS)
}

// streamsDuring is how many streams ran on a server while a reply was generated. It is steady
// if that number held for most of the time, and others' prompts took little of it.
func streamsDuring(own span, others []span) (streams int64, steady bool) {
	const mostDrift, mostPrompting = 0.25, 0.1
	seconds := own.ended.Sub(own.firstToken).Seconds()
	if seconds <= 0 {
		return 0, false
	}
	overlap := func(from, to time.Time) float64 {
		begin := max(0, from.Sub(own.firstToken).Seconds())
		end := min(seconds, to.Sub(own.firstToken).Seconds())
		return max(0, end-begin) / seconds
	}
	mean, prompting := 1.0, 0.0
	for _, other := range others {
		if other.serverID == own.serverID && other.id != own.id {
			mean += overlap(other.firstToken, other.ended)
			prompting += overlap(other.started, other.firstToken)
		}
	}
	return int64(math.Round(mean)), math.Abs(mean-math.Round(mean)) <= mostDrift && prompting <= mostPrompting
}
