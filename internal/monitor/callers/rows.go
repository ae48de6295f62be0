package callers

import (
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// A call that was answered sooner, with nothing else to tell of it, was a question and no work.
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

// addRows adds the calls that no request holds.
func (b *Board) addRows(round Round, result *Result) {
	free := round.Free
	for _, c := range b.calls {
		if c.free() && !c.closed && c.phase == sample.CallStreaming && !round.Tracked {
			free--
		}
	}
	for _, c := range b.calls {
		if c.unanswered() && !c.spent {
			result.Waited = max(result.Waited, round.Now-c.arrived)
		}
		if !c.free() || c.blind() {
			continue
		}
		row, shown := c.rowIn(round, free > 0 && !c.passedOver(round))
		if !shown {
			continue
		}
		switch {
		case c.over() || row.State.Ended():
		case row.State == requests.Queued:
			result.Queued++
		case row.State == requests.Prompt:
			free--
			result.Running++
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

// passedOver holds for a call that the server would have shown by now, had it been given a slot.
func (c *call) passedOver(round Round) bool {
	return round.Tracked && c.arrived+c.takesIn()+endError < round.KnownAt
}

// rowIn is the call's state, if it is taken for a request.
func (c *call) rowIn(round Round, hasRoom bool) (row Row, shown bool) {
	switch {
	case c.bytes < leastRequest:
		return Row{}, false
	case c.over():
		return c.endedRow(round)
	case c.phase == sample.CallStreaming && round.Tracked && c.row == 0: // a download, or a stream of events
		return Row{}, false
	case c.phase == sample.CallStreaming:
		return Row{State: requests.Decode}, true
	case c.phase != sample.CallWaiting && !c.stillWaits(round):
		toldElsewhere := round.Complete || c.mayHaveRun > 0
		return Row{State: requests.Done, Ended: max(c.sent, c.arrived), StateGuessed: true}, c.row != 0 && !toldElsewhere
	case hasRoom, c.phase == sample.CallOpened && round.Tracked:
		// A reply that is not streamed looks the same until its end.
		return Row{State: requests.Prompt, StateGuessed: true}, true
	}
	return Row{State: requests.Queued}, true
}

// stillWaits decides for a call that may have had all its answer. It has not while the server has work that can be this.
func (c *call) stillWaits(round Round) bool {
	if c.phase == sample.CallUnsure && round.Tracked {
		return round.Full
	}
	mayBeWork := c.row != 0 || (c.bytes >= largeRequest && !round.Tracked) || c.phase == sample.CallUnsure
	return round.Working && mayBeWork
}

// endedRow ends a row a round late: a log can still tell of its request, or its reply can go on.
func (c *call) endedRow(round Round) (row Row, shown bool) {
	workedUnseen := !round.Tracked && !c.closed && c.sent-c.arrived >= leastWork
	if c.row == 0 && !workedUnseen {
		return Row{}, false
	}
	mayChange := round.Tracked || !c.closed
	if c.roundsOver == 0 && mayChange {
		return Row{State: c.state, StateGuessed: true}, c.row != 0
	}
	gaveUp := c.closed && c.state == requests.Queued && !c.replied
	// A log that tells of every request has told of this one, or it was only a question.
	if c.mayHaveRun > 0 || round.Complete && !gaveUp {
		c.spent = true
		return Row{}, false
	}
	if !c.closed {
		return Row{State: requests.Done, Ended: c.sent}, true
	}
	row = Row{State: requests.Done, Ended: max(c.closedAt-round.Interval/2, c.arrived, c.sent), StateGuessed: true, EndGuessed: true}
	if gaveUp && (round.Complete || noneBeganSince(round, c.closedAt-round.Interval)) {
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
