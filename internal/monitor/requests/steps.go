package requests

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// With no log, the slots miss whatever began and ended between two readings, and
// on new builds the end of a reply too. The decode steps that were made show how
// much that was. /metrics counts them, and without it task ids do: see cutshort.go.

// stepState compares the steps that were made with the tokens that were seen.
type stepState struct {
	ids idClock
	// balance is the tokens that the steps stand for, less those that were counted.
	balance float64
	// allowance is how many of those steps can have been batches of prompts or others' polls,
	// and batches how many most likely were batches.
	allowance, batches float64
	guess              guess

	// decoding and prompting count the busy slots of the last reading. usual is decoding at the last that showed any.
	decoding, prompting, usual int
	// briefRequests counts down from the last sign of requests that are too short for the readings to see.
	briefRequests int
	// length is the mean of the last few whole replies, and brief that of those which no reading saw at work.
	length, brief float64
	// short is set if the last whole reply fell short of what its caller asked for.
	short bool
	// cancelledAt is when a caller was last known to cancel, or nil.
	cancelledAt *time.Duration
}

// idClock counts steps from the task ids in the slots.
type idClock struct {
	known bool
	// taken counts the ids that are known to have been no steps, and newest is the greatest so far.
	taken, newest int64
	// step is the number of steps made by the last reading.
	step float64
	// behind is set where that leaves out ids, as of short requests beside a long one.
	behind bool
}

// guess is what was counted for the end of a reply, whose steps only the next request's id will show.
type guess struct {
	request *record
	tokens  float64
	span    time.Duration
}

const (
	// briefRequestsFor is a number of readings.
	briefRequestsFor = 4
	cancellingFor    = time.Minute
	// Nobody computes prompts in batches of fewer tokens.
	leastBatch = 64
)

// rest takes a round in which the server did nothing.
func (s *stepState) rest(r reading) {
	s.ids.taken += pollIDs(r.Activity)
	s.briefRequests, s.usual = 0, 0
}

func (s *stepState) idle() bool { return s.decoding+s.prompting == 0 }

func (s *stepState) cancelling(now time.Duration) bool {
	return s.cancelledAt != nil && now-*s.cancelledAt < cancellingFor
}

// stepsByTaskIDs returns the number of steps since the last reading.
func (t *Tracker) stepsByTaskIDs(r reading, slots seen) float64 {
	c := &t.steps.ids
	steps := float64(slots.most)
	if !c.known {
		c.begin(t.slots)
		c.taken = pollIDs(r.Activity)
		return steps
	}
	slices.SortFunc(slots.arrived, func(a, b *record) int { return cmp.Compare(a.Task, b.Task) })
	byIDs := -1.0
	for _, arrived := range slots.arrived {
		c.taken++
		if arrived.Task > c.newest {
			c.newest = arrived.Task
			byIDs = max(byIDs, float64(arrived.Task+1-c.taken+arrived.counted.generated))
		}
	}
	before := c.step
	switch {
	case byIDs < 0:
		c.step += steps
	case !t.steps.idle():
		// A request that waits for a slot drew its id long before its steps.
		c.step = max(before+steps, byIDs)
		steps = c.step - before
	case c.behind:
		c.step, c.behind = byIDs, false
	default:
		// The ids are up to date, also where drafts have made several tokens a step.
		c.step, steps = byIDs, max(steps, byIDs-before)
	}
	c.taken += pollIDs(r.Activity)
	for _, left := range slots.left {
		if left.slot.outcome == Cancelled {
			c.taken++
		}
	}
	return steps
}

// begin sets the clock by the first reading.
func (c *idClock) begin(slots []slot) {
	*c = idClock{known: true, newest: -1}
	for _, s := range slots {
		if s.Task != nil {
			c.newest = max(c.newest, *s.Task)
			c.step = max(c.step, float64(*s.Task+1+mostSteps(s.Slot)))
		}
	}
}

// mostSteps is how many steps a slot's request has made, or at most can have where its count was zeroed.
func mostSteps(s sample.Slot) int64 {
	switch {
	case s.Busy || s.Decoded > 0:
		return s.Decoded
	case s.Limit > 0:
		return min(s.Limit, maybe.Value(s.Held))
	}
	return maybe.Value(s.Held)
}

// sharing is the number of slots that are taken to have shared each step since the last reading.
func (s *stepState) sharing(slots seen) float64 {
	switch {
	case s.decoding > 0 && slots.decoding > 0:
		return float64(s.decoding+slots.decoding) / 2
	case s.decoding > 0:
		return float64(s.decoding+1) / 2
	case slots.decoding > 0:
		return float64(slots.decoding+max(1, s.usual)) / 2
	}
	return float64(max(1, min(s.usual, slots.touched)))
}

// learn notes what a reading shows of the traffic.
func (s *stepState) learn(r reading, slots seen) {
	s.briefRequests = max(0, s.briefRequests-1)
	for _, left := range slots.left {
		tokens := float64(left.counted.generated)
		glimpsed := left.slot.busy == 1 && left.slot.lostTail
		if left.slot.busy == 0 || glimpsed {
			s.briefRequests = briefRequestsFor
		}
		if left.slot.cancelled() && tokens > 0 {
			s.cancelledAt = new(r.at)
		}
		if !left.slot.lostTail && tokens > 0 {
			s.noteLength(tokens, left.limit)
		}
		length := cmp.Or(tokens, float64(left.limit))
		if left.slot.busy == 0 && length > 0 {
			s.brief = runningMean(s.brief, length)
		}
	}
}

func (s *stepState) noteLength(tokens float64, limit int64) {
	s.length = runningMean(s.length, tokens)
	s.short = limit == 0 || tokens < 0.9*float64(limit)
}

func runningMean(mean, next float64) float64 {
	if mean == 0 {
		return next
	}
	return mean + (next-mean)/4
}

// advance ends a reading.
func (s *stepState) advance(slots seen) {
	s.decoding, s.prompting = slots.decoding, slots.prompting
	if slots.decoding > 0 {
		s.usual = slots.decoding
	}
}

// countCancelled returns the tokens of cancelled requests, which older builds leave out of their counter.
// Steps also go to the batches of prompts, so they are believed only once callers are known to cancel.
func (t *Tracker) countCancelled(before *sample.Activity, r reading, slots seen, counted float64) float64 {
	s := &t.steps
	s.learn(r, slots)
	defer s.advance(slots)
	prompt := growth(before.Prompt, r.Prompt)
	var steps float64
	switch {
	case before.SlotSteps != nil && r.SlotSteps != nil:
		s.ids.known = false
		steps = growth(before.SlotSteps, r.SlotSteps)
		s.balance += steps - counted
		s.allowance += prompt / leastBatch * float64(max(1, slots.touched))
	case len(t.slots) > 0:
		// Past a million steps the count is too coarse. Ids are no proof, as other scrapers take them too.
		steps = t.stepsByTaskIDs(r, slots) * s.sharing(slots)
		s.balance += steps - counted
		s.allowance = s.balance
	default:
		return 0
	}
	s.batches += prompt / usualBatch
	running := maybe.Value(r.Running) > 0
	// A prompt under way is not yet booked, nor is a reply that no slot shows.
	promptUnbooked := slots.prompting > 0 && !s.cancelling(r.at)
	replyUnbooked := len(t.slots) == 0 && running
	if promptUnbooked || replyUnbooked {
		return 0
	}
	// Embedding takes no more steps than it has tokens.
	if prompt > 0 && s.balance > prompt {
		t.generates = true
	}
	excess := s.balance > s.allowance+2*float64(1+slots.touched)
	// A reply that ended between the reading of the counters and that of the slots is booked in
	// the next. So while the server works, only steps from before this round prove anything.
	unproven := running && s.balance-steps <= s.allowance
	if excess && unproven && !s.cancelling(r.at) {
		return 0
	}
	if excess {
		if t.generates {
			s.cancelledAt = new(r.at)
		} else if prompt > 0 {
			t.work.lost += s.balance
		}
	}
	rest := s.balance - s.batches
	s.allowance, s.batches = 0, 0
	// The slots are read a moment after the counters, so they can show tokens whose steps come next time.
	stepsToCome := running || slots.touched > 0
	if rest <= 0 && stepsToCome {
		return 0
	}
	s.balance = 0
	if rest < 1 || !s.cancelling(r.at) {
		return 0
	}
	t.work.guessed = true
	return rest
}
