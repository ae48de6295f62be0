package callers

import (
	"cmp"
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const (
	// clockError covers the ticks of the kernel's clock, and the way from a slot to the socket.
	clockError = 25 * time.Millisecond
	// endError is how long a server can take to finish a reply whose slot is free.
	endError = 100 * time.Millisecond
	// A request for work has headers and a body. Less is a bare GET.
	leastRequest = 120
	// Few requests but a prompt are this large.
	largeRequest = 1024
	// mostAge bounds the times in a sample, which can come from a file.
	mostAge = 1000 * time.Hour
)

// Caller is who sent a request. PID is zero where it is not known.
type Caller struct {
	Name, Address string
	PID           int
}

// call is a request as its connection shows it.
type call struct {
	id     int64
	caller Caller
	phase  sample.CallPhase
	bytes  int64

	arrived time.Duration
	// firstSent and sent are the earliest and the latest byte of its reply that we know of, once replied is set.
	replied         bool
	firstSent, sent time.Duration
	// opened is when it got its headers, where they came alone.
	opened *time.Duration
	// seenAt is the latest time at which it is known to have been under way.
	seenAt time.Duration
	// suspect is set while it can belong to a request that has ended. Only a later reading can rule that out.
	suspect bool
	// waited is set once it was seen with no reply.
	waited bool
	// closed is set when it is no longer listed, which it was found to be at closedAt.
	closed   bool
	closedAt time.Duration
	// in, out and since describe earlier requests on its connection, as in sample.Call.
	in, out int64
	since   time.Duration

	// rounds counts those in which it was known, and roundsOver those since it ended.
	rounds, roundsOver int
	// row is the number that it was shown under, and zero until it is. state is what that row said last.
	row   int64
	state requests.State
	// holder is the request that it is tied to. spent is set once it has had its one finished row.
	holder *tie
	spent  bool
	// doubtful is set in a round in which it may be the caller of a request that is tied to another.
	doubtful bool
	// mayHaveRun is the number of rounds for which it can still be a request that has a row of its own.
	mayHaveRun int
}

func milliseconds(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), mostAge.Milliseconds())) * time.Millisecond
}

func (c *call) read(in sample.Call, at, since time.Duration) {
	c.caller = Caller{Name: in.Name, Address: cmp.Or(in.Address, "127.0.0.1"), PID: in.PID}
	c.phase, c.bytes, c.closed, c.roundsOver = in.Phase, in.Bytes, false, 0
	// Its arrival is told again with each change, each time with another rounding.
	arrived := at - milliseconds(in.ArrivedMs)
	if c.rounds == 0 || arrived > c.arrived+clockError {
		c.arrived = arrived
	}
	if in.In > 0 {
		c.in, c.out, c.since = in.In, in.Out, since
	}
	switch in.Phase {
	case sample.CallWaiting:
		c.waited = true
	case sample.CallOpened, sample.CallStreaming, sample.CallAnswered:
		c.sent = at - milliseconds(in.SentMs)
		if !c.replied {
			c.replied, c.firstSent = true, c.sent
			if in.Phase == sample.CallOpened {
				c.opened = new(c.sent)
			}
		}
	}
}

// confirm notes that a reading still had the call under way.
func (c *call) confirm(at time.Duration) {
	if !c.over() {
		c.seenAt, c.suspect = at, false
	}
}

func (c *call) over() bool { return c.closed || c.phase == sample.CallAnswered }

func (c *call) free() bool { return c.holder == nil && !c.spent }

// hasOpenRow holds for a call that was shown as a row which has not ended, and which no request has taken over.
func (c *call) hasOpenRow() bool { return c.row != 0 && c.free() }

// endedAt is when a call that is over was last heard of.
func (c *call) endedAt() time.Duration { return max(c.closedAt, c.sent) }

// cameBefore reports whether it can have arrived by the time that the request took its slot.
func (c *call) cameBefore(r *requests.Record) bool { return c.arrived <= r.Began+r.Slack+clockError }

// gaveUp holds for a call whose connection closed before it had any reply.
func (c *call) gaveUp() bool { return c.closed && !c.replied }

func (c *call) onlyConnected() bool { return c.phase == sample.CallConnected }

// unanswered holds for a call that is known to have had nothing yet.
func (c *call) unanswered() bool { return !c.closed && c.phase == sample.CallWaiting }

// served holds for a call that has had more than a health check would.
func (c *call) served() bool {
	opened := c.phase == sample.CallOpened && c.waited
	return c.over() || opened || c.phase == sample.CallStreaming
}

// intakeTime is how long a server can take to parse and tokenize the request. A call that
// arrived more than this much later cannot have overtaken it.
func (c *call) intakeTime() time.Duration {
	return 2*clockError + 2*time.Microsecond*time.Duration(min(max(c.bytes, 0), 1<<30))
}

// fits reports whether nothing speaks against this call being that request.
func (c *call) fits(r *requests.Record, interval time.Duration) bool {
	earliest, latest := r.Began-timeError(r, interval)-clockError, r.Began+r.Slack+clockError
	if c.onlyConnected() {
		return !c.closed && !r.State.Ended() && c.arrived-interval <= latest
	}
	repliedBefore := c.replied && c.firstSent < earliest
	if c.arrived > latest || repliedBefore || c.bytes < leastRequest/2 {
		return false
	}
	if !r.State.Ended() {
		// A reply's first pieces can pass for all of it.
		longAnswered := c.phase == sample.CallAnswered && c.roundsOver > 0
		return !c.closed && !longAnswered
	}
	// The log is read after the sockets, so it can tell of an end that they do not show yet.
	return c.outlivedBy(r) || c.endsWith(r, interval)
}

// outlivedBy reports whether the request ended only after the call was last seen under way.
func (c *call) outlivedBy(r *requests.Record) bool { return !c.over() && r.Ended >= c.seenAt }

func (c *call) endsWith(r *requests.Record, interval time.Duration) bool {
	margin := timeError(r, interval) + endError
	switch {
	case c.phase == sample.CallAnswered, c.phase == sample.CallOpened && !c.closed:
		return (c.sent-r.Ended).Abs() <= margin && canHaveTaken(r, c.sent-c.arrived)
	case c.closed:
		return c.closedWith(r, timeError(r, interval))
	case c.phase == sample.CallStreaming:
		return c.sent <= r.Ended+margin
	}
	return false
}

// closedWith reports whether the request ended between the last reading that had the call and the first that had not.
func (c *call) closedWith(r *requests.Record, margin time.Duration) bool {
	earliest, latest := c.seenAt-endError, c.closedAt+margin+clockError
	if c.phase != sample.CallWaiting { // a reply can have been over for a while before its connection was
		earliest = min(earliest, c.sent-endError)
	}
	if r.State == requests.Cancelled {
		latest += time.Second // a server can take that long to notice
	}
	return r.Ended >= earliest && r.Ended <= latest
}

// timeError is how much earlier than its record says a request can have begun or ended.
// A line with no time of its own is dated by when it was read.
func timeError(r *requests.Record, interval time.Duration) time.Duration {
	if r.Slack == 0 {
		return 0
	}
	return max(2*r.Slack, interval)
}

// canHaveTaken compares a call's duration with the server's own account of a finished request.
func canHaveTaken(r *requests.Record, took time.Duration) bool {
	if r.Guessed.Times || r.PromptTime == nil || r.DecodeTime == nil {
		return true
	}
	served := *r.PromptTime + *r.DecodeTime
	if r.Waited != nil {
		return (took - served - *r.Waited).Abs() <= clockError+served/50
	}
	return took >= served-clockError
}
