// Package callers ties the calls that a server's sockets show to the requests that its slots
// and its log show, and makes requests of the calls that nothing else tells of, such as those
// in the queue. A caller is named only on evidence: where two fit a request, it is unknown.
// It does no I/O and reads no clock: times are the monotonic ones of samples.
package callers

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const (
	// A call that has ended is kept for so many rounds, as a log can tell of its request late.
	keptRounds = 3
	// A server can take until a pause in our readings to notice that a caller has left its queue, and its log is read after that.
	noticedWithin = 10 * time.Second
	// mostCalls bounds what a recording can make us hold. A collector lists 256 at a time.
	mostCalls  = 2048
	mostUntied = 16
	// Unlimited is Round.Free for a server whose slots are not known.
	Unlimited = 1 << 20
)

// Board holds one server's calls. A call is a request as its TCP connection shows it. The zero value has none.
type Board struct {
	// calls are in order of arrival.
	calls    []*call
	unlisted int64
	readAt   time.Duration
	ties     map[Key]*tie
	lastRow  int64
	// closedAt is when the last round ended, and span how long it took.
	closedAt, span time.Duration
	// untied are the latest requests that ended with no call known for theirs. A late reading can still list it.
	untied []requests.Record
	// unstarted has the times at which the log told of cancellations that no call has claimed yet.
	unstarted []time.Duration
	// oneSegment has the callers that send a request in one segment. Others send its headers and its body apart.
	oneSegment map[Caller]bool
}

// Request is one that the server's slots or its log tell of.
type Request struct {
	Key
	*requests.Record
}

// Key tells a request from all others of its server.
type Key struct {
	Runner *requests.Runner
	Number int64
}

// Round is what else is known of the server as a round ends.
type Round struct {
	Now, Interval time.Duration
	// KnownAt is the time up to which Requests are known. A call that came later can be running all the same.
	KnownAt time.Duration
	// Requests are those in flight, and those that ended since the last round.
	Requests []Request
	// Tracked is set where a request that runs is in Requests.
	Tracked bool
	// Logged is set where the server's log tells of every request. The log alone then says how many
	// there were: a call can stand for one in flight, but it ends as a row only on the log's word.
	Logged bool
	// Overtaking is how much later than another a call can come, and still be served first.
	Overtaking time.Duration
	// Unstarted counts the tasks that the log says were cancelled in the queue.
	Unstarted int
	// Decoding is how many replies are being generated, where Tracked is not set.
	Decoding int
	// InOrder is set where all callers wait in one queue, as they do for one model.
	InOrder bool
	// Free is how many calls can be running that are not in Requests.
	Free int
	// Full is set while no slot is free, and Working while the server computes.
	Full, Working bool
}

// Result is what the calls add to a round.
type Result struct {
	// Ties has an entry for each of the round's requests.
	Ties []Tie
	// Rows are the calls that stand for requests of their own.
	Rows []Row
	// Pending has the numbers of rows that are left out for now, and can still end or be taken over.
	Pending []int64
	// Queued counts the calls that wait for their turn, and Running the other rows in flight.
	Queued, Running int64
	// Waited is the longest that any caller has been waiting with no reply, if only to a question.
	Waited time.Duration
}

// Tie is what the calls tell of a request.
type Tie struct {
	// Row is the number under which it was shown before it had a slot, or zero.
	Row    int64
	Caller *Caller
	// Arrived is when its last byte came, and Answered when the last byte of its reply went.
	Arrived, Answered *time.Duration
	// Guessed is set where Arrived can be that of another request.
	Guessed bool
	// Opened is when its reply's headers went, which newer llama-servers send as it takes its slot.
	Opened *time.Duration
}

// Timed is the request's record with the times that its connection adds, above all its wait for a slot.
// That wait is rough where its slot's start is known only to a round.
func (t Tie) Timed(r requests.Record) (timed requests.Record, rough bool) {
	// Where the server tells the wait, it needs no guess.
	needless := t.Guessed && r.Waited != nil
	if t.Arrived == nil || needless {
		return r, false
	}
	arrived, began := *t.Arrived, r.Began
	hasDurations := r.PromptTime != nil && r.DecodeTime != nil && !r.Guessed.Times
	switch {
	case r.Slack <= clockError && r.Waited == nil:
	case r.Waited != nil:
		began = arrived + *r.Waited
	case t.Answered != nil && hasDurations:
		began = *t.Answered - *r.PromptTime - *r.DecodeTime
	case t.Opened != nil && (*t.Opened-began).Abs() <= r.Slack+clockError:
		began = *t.Opened
	case arrived >= began-r.Slack: // most likely it did not wait at all
		began, rough = arrived, true
	default:
		rough = true
	}
	began = max(began, arrived)
	rough = rough || t.Guessed
	if r.State.Ended() && hasDurations {
		r.Ended += began - r.Began
	}
	r.Began, r.Ended, r.Waited = began, max(r.Ended, began), new(began-arrived)
	return r, rough
}

// Read takes in a sample.
func (b *Board) Read(in *sample.Callers, at time.Duration) {
	if at < b.readAt { // a recording repeats the standing sample
		return
	}
	b.readAt, b.unlisted = at, min(max(in.Unlisted, 0), 1<<30)
	known := make(map[int64]*call, len(b.calls))
	for _, c := range b.calls {
		known[c.id] = c
	}
	unlisted := maps.Clone(known)
	for _, listed := range in.Calls {
		c := known[listed.ID]
		if c == nil {
			if len(b.calls) == mostCalls {
				continue
			}
			c = &call{id: listed.ID}
			known[c.id] = c
			b.calls = append(b.calls, c)
		}
		c.read(listed, at, at-milliseconds(in.SinceMs))
		c.confirm(at - milliseconds(in.ReadMs))
		delete(unlisted, c.id)
	}
	for _, c := range unlisted {
		if !c.over() {
			c.closed, c.closedAt = true, at
		}
	}
	slices.SortStableFunc(b.calls, func(x, y *call) int { return cmp.Compare(x.arrived, y.arrived) })
}

// Close ends a round.
func (b *Board) Close(round Round) Result {
	result := Result{Ties: make([]Tie, len(round.Requests))}
	planned := round.Interval
	round.Interval = b.timeRound(round)
	b.noteUnstarted(round)
	if len(b.calls) == 0 && len(b.ties) == 0 && len(round.Requests) == 0 {
		return result
	}
	// An llmtop that joins late gets the last sample, however old. Calls that had ended in it are not new.
	stale := round.Now-b.readAt > planned+round.Interval
	b.calls = slices.DeleteFunc(b.calls, func(c *call) bool {
		return stale && c.rounds == 0 && c.over()
	})
	ties := b.tieAll(round)
	for i, t := range ties {
		result.Ties[i] = t.describe()
	}
	b.noteUntied(ties, round.Interval)
	b.addRows(round, &result)
	b.age(ties, round)
	return result
}

// timeRound is how far apart readings have been lately, which on a busy machine is more than the interval.
func (b *Board) timeRound(round Round) time.Duration {
	before := b.span
	b.span = 0
	if b.closedAt > 0 {
		b.span = round.Now - b.closedAt
	}
	b.closedAt = round.Now
	return max(round.Interval, b.span, before)
}

// noteUnstarted keeps the log's word of cancellations for as long as the sockets can lag behind it.
func (b *Board) noteUnstarted(round Round) {
	b.unstarted = slices.DeleteFunc(b.unstarted, func(at time.Duration) bool { return round.Now-at > round.patience() })
	for range min(round.Unstarted, mostCalls-len(b.unstarted)) {
		b.unstarted = append(b.unstarted, round.Now)
	}
}

// patience is how long the log and the sockets wait for each other.
func (r Round) patience() time.Duration { return noticedWithin + keptRounds*r.Interval }

// noteUntied marks the calls that can be the callers of requests which were tied to none for sure.
func (b *Board) noteUntied(ties []*tie, interval time.Duration) {
	for _, t := range ties {
		if t.sure() {
			continue
		}
		for _, c := range b.calls {
			canBeIt := !t.shown || c.fits(t.Record, interval)
			if canBeIt && c.cameBefore(t.Record) {
				c.mayHaveRun = keptRounds
			}
		}
	}
}

// age drops the ties and the calls that have ended.
func (b *Board) age(ties []*tie, round Round) {
	for _, t := range ties {
		t.shown = true
		if !t.State.Ended() {
			continue
		}
		if !t.sure() {
			b.untied = append(b.untied[max(0, len(b.untied)+1-mostUntied):], *t.Record)
		}
		t.release()
		delete(b.ties, t.Key)
	}
	for _, c := range b.calls {
		c.rounds++
		c.in, c.doubtful = 0, false
		c.mayHaveRun = max(0, c.mayHaveRun-1)
		if c.over() {
			c.roundsOver++
		}
	}
	b.calls = slices.DeleteFunc(b.calls, func(c *call) bool {
		awaitsLog := round.Logged && c.hasOpenRow() && round.Now-c.endedAt() < round.patience()
		return c.roundsOver > keptRounds && c.holder == nil && !awaitsLog
	})
}
