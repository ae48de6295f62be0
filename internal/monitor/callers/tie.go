package callers

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// tie pairs a request with the call that is thought to have sent it.
type tie struct {
	Request
	call     *call
	evidence evidence
	// caller is set where only that is known, and not which of its calls this is.
	caller *Caller
	// row is as in a Tie. It is fixed once the request has been shown.
	row   int64
	shown bool
}

// evidence is why a call is taken for a request.
type evidence int

const (
	// byGuess is one of several calls that fit. The request takes over its row, but not its caller's name.
	byGuess evidence = iota
	// byOrder is the call that came first, or the only one that fits.
	byOrder
	// byReply is a call whose reply shows that it was served then.
	byReply
)

// tieAll returns a tie for each of the round's requests, in their order.
func (b *Board) tieAll(round Round) []*tie {
	known := b.ties
	b.ties = make(map[Key]*tie, len(round.Requests))
	ties := make([]*tie, len(round.Requests))
	for i, r := range round.Requests {
		ties[i] = cmp.Or(known[r.Key], &tie{})
		ties[i].Request = r
		b.ties[r.Key] = ties[i]
		delete(known, r.Key)
	}
	for _, dropped := range known {
		dropped.release()
	}
	if len(b.calls) == 0 {
		return ties
	}
	// A server numbers its tasks as they arrive, which is surer than the times of their starts.
	ordered := slices.Clone(ties)
	slices.SortStableFunc(ordered, func(x, y *tie) int {
		if round.InOrder {
			return cmp.Or(cmp.Compare(x.Task, y.Task), cmp.Compare(x.Began, y.Began))
		}
		return cmp.Compare(x.Began, y.Began)
	})
	for _, c := range b.calls {
		for i := range b.untied {
			if c.outlivedBy(&b.untied[i]) && c.fits(&b.untied[i], round.Interval) {
				c.suspect = true
			}
		}
	}
	b.tieByReply(ordered, round.Interval)
	for _, t := range ordered {
		b.tieByOrder(t, round)
		b.noteSuspects(t, round.Interval)
	}
	b.tieLeftOver(ordered, round.Interval)
	b.tieEarlier(ordered)
	for _, t := range ordered {
		b.inheritRow(t, round)
	}
	return ties
}

// tieByReply ties each call that is being served to the one request that it can be.
func (b *Board) tieByReply(ties []*tie, interval time.Duration) {
	claims := map[*tie][]*call{}
	for _, c := range b.calls {
		if c.settled() || c.spent || c.suspect || c.onlyConnected() || !c.served() {
			continue
		}
		if t := onlyFit(c, ties, interval); t != nil {
			claims[t] = append(claims[t], c)
		}
	}
	for _, t := range ties {
		// A caller that has left can have given up in the queue, so it yields to one that was answered.
		rivals := claims[t]
		if slices.ContainsFunc(rivals, func(c *call) bool { return !c.closed }) {
			rivals = slices.DeleteFunc(rivals, func(c *call) bool { return c.closed })
		}
		if len(rivals) == 1 {
			t.take(rivals[0], byReply)
		}
	}
}

// settled reports whether no better evidence for a call's tie can come. A closed connection is weaker evidence than the order of arrival.
func (c *call) settled() bool {
	if c.holder == nil {
		return false
	}
	closedInTurn := c.holder.evidence == byOrder && c.closed
	return closedInTurn || c.holder.evidence == byReply
}

// noteSuspects marks the calls that an ended request can have been, unless its own is known.
func (b *Board) noteSuspects(t *tie, interval time.Duration) {
	if !t.State.Ended() || t.sure() {
		return
	}
	for _, c := range b.calls {
		rival := c.free() && c.fits(t.Record, interval)
		if rival || c == t.call {
			c.suspect = true
		}
	}
}

func (t *tie) sure() bool { return t.call != nil && t.evidence != byGuess }

// onlyFit is nil unless a call can be just one of the requests.
func onlyFit(c *call, ties []*tie, interval time.Duration) *tie {
	var fitting []*tie
	for _, t := range ties {
		inStep := !c.over() || t.State.Ended()
		if t.openTo(c) && inStep && c.fits(t.Record, interval) {
			fitting = append(fitting, t)
		}
	}
	// Of requests whose times are exact, a call is the one that ended with its last byte.
	exact := !slices.ContainsFunc(fitting, func(t *tie) bool { return t.Slack > clockError || !t.State.Ended() })
	if len(fitting) > 1 && exact && !c.closed && c.replied {
		fitting = slices.DeleteFunc(fitting, func(t *tie) bool { return (t.Ended - c.sent).Abs() > clockError/2 })
	}
	if len(fitting) != 1 {
		return nil
	}
	return fitting[0]
}

// openTo reports whether a call's reply would be better evidence than the request has.
func (t *tie) openTo(c *call) bool {
	if t.call == nil || t.call == c || t.evidence == byGuess {
		return true
	}
	return t.evidence == byOrder && t.call.unanswered()
}

// tieByOrder gives a request the first of the calls that fit it, as a server takes them in turn.
func (b *Board) tieByOrder(t *tie, round Round) {
	if t.sure() {
		return
	}
	var fitting []*call
	for _, c := range b.calls {
		// Of a call that came and went between two rounds, the order tells nothing.
		seenInFlight := c.rounds > 0 || !t.State.Ended() || c.outlivedBy(t.Record)
		candidate := c.free() && seenInFlight && c.fits(t.Record, round.Interval)
		if candidate || c == t.call {
			fitting = append(fitting, c)
		}
	}
	// A guess that no longer fits gives way to any call that does.
	if t.call != nil && !t.call.fits(t.Record, round.Interval) {
		fitting = slices.DeleteFunc(fitting, func(c *call) bool { return c == t.call })
	}
	if len(fitting) == 0 {
		return
	}
	i := slices.IndexFunc(fitting, func(c *call) bool { return c == t.call })
	if i < 0 {
		i = slices.IndexFunc(fitting, func(c *call) bool {
			inStep := t.State.Ended() || !c.over()
			return inStep && !c.onlyConnected()
		})
	}
	first := fitting[max(i, 0)]
	// With no times in the log, a request that came and went unseen looks like one that ended after the sockets were read.
	mayBeUnseen := t.State.Ended() && t.Slack > clockError && first.rounds == 0
	mayHaveLeft := first.gaveUp() && len(b.unstarted) > 0
	sure := !first.suspect && !mayBeUnseen && !mayHaveLeft
	for _, other := range fitting {
		orderKnown := round.InOrder && t.Task >= 0 && !other.onlyConnected() && !first.onlyConnected() && !first.mayBeStatusCheck()
		later := orderKnown && other.arrived > first.arrived+first.intakeTime()+round.Overtaking
		if other.caller != first.caller && !later {
			sure, other.doubtful = false, true
		}
	}
	// It can have gone to the next request in the meantime.
	sure = sure && !b.mayBeHeldElsewhere(t, first, round.Interval)
	switch {
	case i >= 0 && sure:
		t.take(first, byOrder)
	case i >= 0:
		t.take(first, byGuess)
	case sure && first.onlyConnected():
		t.caller = &first.caller
	}
}

// tieLeftOver ties the only running request that has no call to the only call that has no request.
// A busy machine can delay a reading, and the call then seems to have come after its request began.
func (b *Board) tieLeftOver(ties []*tie, interval time.Duration) {
	untied := slices.DeleteFunc(slices.Clone(ties), func(t *tie) bool { return t.call != nil || t.State.Ended() })
	if len(untied) != 1 || !untied[0].shown || untied[0].caller != nil {
		return
	}
	t := untied[0]
	latest := t.Began + t.Slack + 2*interval + time.Second
	left := slices.DeleteFunc(slices.Clone(b.calls), func(c *call) bool {
		inFlight := c.free() && !c.suspect && !c.over() && !c.onlyConnected() && c.bytes >= leastRequest
		repliedBefore := c.replied && c.firstSent < t.Began-timeError(t.Record, interval)-clockError
		return !inFlight || repliedBefore || c.arrived > latest
	})
	if len(left) == 1 {
		t.take(left[0], byOrder)
	}
}

// inheritRow gives a new request that no call fits the oldest row that can be its own, so that it does not
// get a second. The sockets and the log are read at different times, and a busy machine makes that seconds.
func (b *Board) inheritRow(t *tie, round Round) {
	if t.shown || t.call != nil {
		return
	}
	next := slices.IndexFunc(b.calls, func(c *call) bool {
		return c.hasOpenRow() && c.cameBefore(t.Record) && c.canHaveLasted(t.Record, round)
	})
	if next >= 0 {
		t.take(b.calls[next], byGuess)
	}
}

// canHaveLasted reports whether the call can have been under way when the request began.
func (c *call) canHaveLasted(r *requests.Record, round Round) bool {
	if !c.over() {
		return round.InOrder
	}
	return c.endedAt() >= r.Began-timeError(r, round.Interval)-clockError
}

// mayBeHeldElsewhere reports whether a guess gave another request a call that can be this one's.
func (b *Board) mayBeHeldElsewhere(t *tie, first *call, interval time.Duration) bool {
	return slices.ContainsFunc(b.calls, func(c *call) bool {
		guessed := c.holder != nil && c.holder != t && c.holder.evidence == byGuess
		return guessed && c.caller != first.caller && c.fits(t.Record, interval)
	})
}

// mayBeStatusCheck reports whether a call was small and answered at once.
func (c *call) mayBeStatusCheck() bool {
	smallReply := c.phase == sample.CallOpened || c.phase == sample.CallUnsure
	return smallReply && !c.waited && c.bytes < largeRequest
}

// take ties a call to the request. Rows that were shown keep their numbers, so a correction swaps their calls.
func (t *tie) take(c *call, why evidence) {
	old := t.call
	t.evidence = why
	if old == c {
		return
	}
	other := c.holder
	switch {
	case other != nil:
		other.call, other.evidence = old, byGuess
		if old != nil {
			old.holder = other
		}
	case old != nil:
		old.holder, old.row, old.state = nil, c.row, c.state
	case !t.shown:
		t.row = c.row
	}
	t.call, c.holder = c, t
}

// release ends a tie. A call that was only guessed, and still waits, goes on under a row of its own.
func (t *tie) release() {
	c := t.call
	if c == nil {
		return
	}
	c.holder, c.row = nil, 0
	c.spent = t.evidence != byGuess || !c.unanswered()
}

// tieEarlier names the caller of requests that came and went on a connection that was kept open,
// before its latest one. They can also have come on connections that closed unseen, so the
// connection must have carried just the segments that they take.
func (b *Board) tieEarlier(ties []*tie) {
	var carriers []*call
	for _, c := range b.calls {
		if c.in > 0 {
			carriers = append(carriers, c)
		}
	}
	if len(carriers) != 1 {
		return
	}
	c := carriers[0]
	var unnamed []*tie
	var tokens int64
	for _, t := range ties {
		inSpan := t.Began+t.Slack >= c.since && t.Began-t.Slack <= c.arrived+clockError
		endedUnnamed := t.call == nil && t.caller == nil && t.State.Ended() && inSpan
		if t.call == c || endedUnnamed {
			unnamed = append(unnamed, t)
			tokens += maybe.Value(t.Generated)
		}
	}
	n := int64(len(unnamed))
	latestIsAmongThem := c.holder != nil || c.served()
	if !latestIsAmongThem {
		n++
	}
	if c.in == n && n%2 == 1 && len(b.oneSegment) < mostCalls {
		if b.oneSegment == nil {
			b.oneSegment = map[Caller]bool{}
		}
		b.oneSegment[c.caller] = true
	}
	small := c.bytes <= n*4096 // a larger body is written in several pieces
	segmentsEach := int64(2)
	if b.oneSegment[c.caller] {
		segmentsEach = 1
	}
	counted := small && c.in == segmentsEach*n
	// A stream has a segment for each token, and a few more.
	const mostExtra = 4
	streamed := c.in >= n && tokens > mostExtra*n && c.out >= tokens && c.out <= tokens+mostExtra*n
	if !counted && !streamed {
		return
	}
	for _, t := range unnamed {
		t.caller = &c.caller
	}
	// One that has a row stays free, for a request to take that row over.
	if c.holder == nil && c.row == 0 && latestIsAmongThem {
		c.spent = true
	}
}

func (t *tie) describe() Tie {
	out := Tie{Row: t.row, Caller: t.caller}
	c := t.call
	if c == nil {
		return out
	}
	if t.evidence != byGuess {
		out.Caller = new(c.caller)
	}
	// A row that was shown keeps its start.
	if t.evidence != byGuess || t.row != 0 {
		out.Arrived, out.Guessed = new(c.arrived), t.evidence == byGuess
	}
	if t.evidence != byGuess && c.opened != nil {
		out.Opened = c.opened
	}
	if t.evidence == byReply && c.phase == sample.CallAnswered && t.State == requests.Done {
		out.Answered = new(c.sent)
	}
	return out
}
