package callers

import (
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// A call that was answered sooner, and that nothing else shows, was a status check and no work.
const leastWork = 100 * time.Millisecond

// Row is a request that only its connection tells of.
type Row struct {
	// Number tells a server's rows apart.
	Number  int64
	Caller  *Caller
	State   requests.State
	Arrived time.Duration
	// Ended is set once it has.
	Ended time.Duration
	// StateGuessed is set where the sockets cannot tell this state from another,
	// and EndGuessed where its connection closed at some time between two rounds.
	StateGuessed, EndGuessed bool
}

// room is how many more rows can be running, and how many more of them generating.
type room struct{ running, decoding int }

// addRows adds the calls that no request holds.
func (b *Board) addRows(round Round, result *Result) {
	left := b.roomIn(round)
	for _, c := range b.calls {
		if c.unanswered() && !c.spent {
			result.Waited = max(result.Waited, round.Now-c.arrived)
		}
		if !c.free() || c.onlyConnected() || c.bytes < leastRequest {
			continue
		}
		row, shown := b.rowOf(c, round, &left)
		if !shown {
			if c.hasOpenRow() {
				result.Pending = append(result.Pending, c.row)
			}
			continue
		}
		switch {
		case c.over() || row.State.Ended():
		case row.State == requests.Queued:
			result.Queued++
		default:
			result.Running++
		}
		if c.row == 0 {
			b.lastRow++
			c.row = b.lastRow
		}
		c.state, c.spent = row.State, row.State.Ended()
		row.Number, row.Arrived = c.row, c.arrived
		if !c.doubtful {
			row.Caller = new(c.caller)
		}
		result.Rows = append(result.Rows, row)
	}
	result.Queued += b.unlisted
}

// roomIn is the room that is left for calls with no reply yet, after those that are streaming.
func (b *Board) roomIn(round Round) room {
	if round.Tracked {
		return room{running: round.Free}
	}
	left := room{running: round.Free, decoding: round.Decoding}
	for _, c := range b.calls {
		if c.free() && !c.closed && c.phase == sample.CallStreaming {
			left.running--
			left.decoding--
		}
	}
	return left
}

// rowOf is the call's state, if it is taken for a request.
func (b *Board) rowOf(c *call, round Round, left *room) (row Row, shown bool) {
	switch {
	case c.justEnded(round):
		return Row{State: c.state, StateGuessed: true}, c.row != 0
	case c.underWay(round):
		return c.rowUnderWay(round, left)
	case round.Logged:
		return b.withdrawnRow(c, round)
	}
	return c.endedRow(round)
}

// justEnded holds for the round in which a call seems over, while the server can still tell of its request, or its reply can go on.
func (c *call) justEnded(round Round) bool {
	mayChange := round.Tracked || round.Logged || !c.closed
	return c.over() && c.roundsOver == 0 && mayChange
}

// underWay reports whether a call is still being served. One with a short reply is, while the server has work that can be its own.
func (c *call) underWay(round Round) bool {
	switch {
	case c.over():
		return false
	case c.phase == sample.CallWaiting, c.phase == sample.CallStreaming:
		return true
	case c.phase == sample.CallUnsure && round.Tracked:
		return round.Full
	}
	largeUnseen := c.bytes >= largeRequest && !round.Tracked
	mayBeWork := c.row != 0 || largeUnseen || c.phase == sample.CallUnsure
	return round.Working && mayBeWork
}

func (c *call) rowUnderWay(round Round, left *room) (row Row, shown bool) {
	if c.phase == sample.CallStreaming {
		download := round.Tracked && c.row == 0 // or a stream of events
		return Row{State: requests.Decode}, !download
	}
	hasRoom := left.running > 0 && !c.passedOver(round)
	hasSlot := c.phase == sample.CallOpened && round.Tracked
	if !hasRoom && !hasSlot {
		return Row{State: requests.Queued}, true
	}
	left.running--
	// A reply that is not streamed looks the same until its end, but the server's count of tokens moves.
	// In a call's first round, those can be the last tokens of the request before it.
	tokensAreIts := c.state == requests.Prompt && left.decoding > 0
	if tokensAreIts || c.state == requests.Decode {
		left.decoding--
		return Row{State: requests.Decode, StateGuessed: true}, true
	}
	return Row{State: requests.Prompt, StateGuessed: true}, true
}

// passedOver holds for a call that the server would have shown by now, had it been given a slot.
func (c *call) passedOver(round Round) bool {
	return round.Tracked && c.arrived+c.intakeTime()+endError < round.KnownAt
}

// withdrawnRow ends a call as cancelled if the log has a cancellation in the queue to match. Where there is a log,
// no other call ends as a row: it was a request that the log has a record of, or no request for work.
func (b *Board) withdrawnRow(c *call, round Round) (row Row, shown bool) {
	if c.row == 0 || !c.gaveUp() || len(b.unstarted) == 0 {
		return Row{}, false
	}
	b.unstarted = b.unstarted[1:]
	return Row{State: requests.Cancelled, Ended: c.closedAbout(round), EndGuessed: true}, true
}

// closedAbout places the close of a connection between the two readings around it.
func (c *call) closedAbout(round Round) time.Duration {
	return max(c.closedAt-round.Interval/2, c.arrived, c.sent)
}

// endedRow ends a call to a server with no log.
func (c *call) endedRow(round Round) (row Row, shown bool) {
	if !c.over() { // its small reply was all of it
		row = Row{State: requests.Done, Ended: max(c.sent, c.arrived), StateGuessed: true}
		return row, c.row != 0 && c.mayHaveRun == 0
	}
	workedUnseen := !round.Tracked && !c.closed && c.sent-c.arrived >= leastWork
	if c.row == 0 && !workedUnseen {
		return Row{}, false
	}
	if c.mayHaveRun > 0 {
		c.spent = true
		return Row{}, false
	}
	if !c.closed {
		return Row{State: requests.Done, Ended: c.sent}, true
	}
	row = Row{State: requests.Done, Ended: c.closedAbout(round), StateGuessed: true, EndGuessed: true}
	leftQueue := c.gaveUp() && c.state == requests.Queued
	if leftQueue && noneBeganSince(round, c.closedAt-round.Interval) {
		row.State = requests.Cancelled
	}
	return row, true
}

// noneBeganSince reports whether all slots were held by the same requests all that time.
func noneBeganSince(round Round, since time.Duration) bool {
	for _, r := range round.Requests {
		if r.State.Ended() || r.Began+r.Slack > since {
			return false
		}
	}
	return round.Full
}
