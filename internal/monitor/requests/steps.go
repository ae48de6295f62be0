package requests

import (
	"math"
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
	// taken counts the task ids that are known to have been no steps.
	taken int64
	// newest is the greatest task id so far, and step the number of steps made by the last reading.
	newest int64
	step   float64
	known  bool

	// balance is the tokens that the steps stand for, less those that were counted.
	balance float64
	// allowance is how many of those steps can have been batches of prompts.
	allowance float64
	// batches is how many of them most likely were.
	batches float64
	// guessed is what was counted for a reply whose steps only the next request's id will show.
	guessed    float64
	guessedFor *record
	guessedIn  time.Duration
	// window is the time since the reading before.
	window time.Duration

	// busy is how many slots generated at the last reading, and usual at the last that showed any.
	busy, usual int
	prompting   int
	// hasty counts down from the last sign of requests too short for the readings to see.
	hasty int
	// length is the mean of the last few whole replies, and short is set if one of those fell short of its limit.
	length float64
	short  bool
	// cancelledAt is when a caller was last known to cancel.
	cancelledAt time.Duration
	cancels     bool
}

const (
	// hastyFor is a number of readings.
	hastyFor      = 4
	cancellingFor = time.Minute
	// Ollama's batch, which is the least in common use.
	smallBatch = 512
	// A length for replies of which nothing is known. It only decides how many ids their requests took.
	usualLength = 50
)

func (s *stepState) begin(step float64) { s.known, s.step, s.newest = true, step, -1 }

// rest takes a round in which the server did nothing.
func (s *stepState) rest(r reading) {
	s.taken += pollIDs(r.Activity)
	s.hasty, s.usual = 0, 0
}

// skip takes a reading whose steps need no counting. The count starts afresh after it.
func (s *stepState) skip(reading) { *s = stepState{length: s.length} }

func (s *stepState) cancelling(now time.Duration) bool {
	return s.cancels && now-s.cancelledAt < cancellingFor
}

// lone reports whether a request's id leaves no room for another that ended with it.
func (s *stepState) lone(r *record, tail float64) bool {
	return r.limit > 0 && float64(r.counted.generated)+tail <= float64(r.limit) || r.slot.decoding > 0
}

// stepsByTaskIDs returns the number of steps since the last reading. It is negative where that one counted too many.
func (t *Tracker) stepsByTaskIDs(r reading, slots seen) float64 {
	s := &t.steps
	defer func() { s.taken += pollIDs(r.Activity) }()
	if !s.known {
		s.begin(0)
		for _, slot := range t.slots {
			if slot.Task != nil {
				s.newest = max(s.newest, *slot.Task)
				s.step = max(s.step, float64(*slot.Task+1+mostSteps(slot.Slot)))
			}
		}
		return float64(slots.most)
	}
	slices.SortFunc(slots.arrived, func(a, b *record) int { return int(a.Task - b.Task) })
	byIDs := -1.0
	for _, arrived := range slots.arrived {
		s.taken++
		if arrived.Task > s.newest {
			s.newest = arrived.Task
			byIDs = max(byIDs, float64(arrived.Task+1-s.taken+arrived.counted.generated))
		}
	}
	steps := float64(slots.most)
	before := s.step
	s.step += steps
	switch {
	case byIDs < 0:
	case s.busy == 0 && t.steps.prompting == 0:
		// No request was waiting, so the ids are up to date, also where drafts make several tokens a step.
		s.step, steps = byIDs, max(steps, byIDs-before)
	default:
		s.step = max(s.step, byIDs)
		steps = s.step - before
	}
	for _, left := range slots.left {
		if left.slot.outcome == Cancelled {
			s.taken++
		}
	}
	return steps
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
	case s.busy > 0 && slots.decoding > 0:
		return float64(s.busy+slots.decoding) / 2
	case s.busy > 0:
		return float64(s.busy+1) / 2
	case slots.decoding > 0:
		return float64(slots.decoding+max(1, s.usual)) / 2
	}
	return float64(max(1, min(s.usual, slots.touched)))
}

// learn notes what a reading shows of the traffic.
func (s *stepState) learn(r reading, slots seen) {
	s.hasty = max(0, s.hasty-1)
	for _, left := range slots.left {
		if left.slot.busy == 0 || left.slot.busy == 1 && left.slot.lostTail {
			s.hasty = hastyFor
		}
		if left.slot.outcome == Cancelled && left.counted.generated > 0 {
			s.cancels, s.cancelledAt = true, r.at
		}
		if !left.slot.lostTail && left.counted.generated > 0 {
			s.noteLength(float64(left.counted.generated), left.limit)
		}
	}
}

func (s *stepState) noteLength(tokens float64, limit int64) {
	if s.length == 0 {
		s.length = tokens
	}
	s.length += (tokens - s.length) / 4
	s.short = limit == 0 || tokens < 0.9*float64(limit)
}

// advance ends a reading.
func (s *stepState) advance(slots seen) {
	s.busy, s.prompting = slots.decoding, slots.prompting
	if slots.decoding > 0 {
		s.usual = slots.decoding
	}
}

// countByTaskIDs estimates the tokens that the slots missed. It is negative where an earlier guess was too high.
func (t *Tracker) countByTaskIDs(r reading, slots seen) (rest float64) {
	s := &t.steps
	first := !s.known
	steps := t.stepsByTaskIDs(r, slots)
	s.learn(r, slots)
	defer s.advance(slots)
	s.allowance += float64(slots.computed)/smallBatch + 2*float64(slots.prompting)
	s.window = r.span
	handOvers := len(slots.arrived) + len(slots.left)
	if first || handOvers == 0 || !t.generates {
		return 0
	}
	t.work.guessed = t.work.guessed || len(slots.left) > 0 || s.hasty > 0

	lostTail := slices.ContainsFunc(slots.left, func(r *record) bool { return r.slot.lostTail })
	sharing := 1.0
	if lostTail || s.hasty > 0 {
		sharing = s.sharing(slots)
	}
	if len(slots.arrived) > 0 {
		rest = t.settleSteps(steps, sharing, slots, lostTail)
	}
	if slots.decoding > 0 && len(slots.arrived) == 0 && lostTail {
		// Another slot went on, and the reply ended at any of its steps.
		return t.capTails(slots, steps/2*float64(len(slots.left)))
	}
	if slots.decoding == 0 {
		rest += t.guessLast(slots, r.span)
	}
	if sharing > 1 && s.hasty > 0 {
		t.work.shared += max(0, rest)
	}
	return rest
}

// settleSteps returns the tokens that some steps stand for, less those that were seen or guessed.
func (t *Tracker) settleSteps(steps, sharing float64, slots seen, lostTail bool) float64 {
	s := &t.steps
	// No more can have been made than the time allows. Others' polls take ids as well, all through an idle night.
	most := math.Inf(1)
	if t.speeds.step > 0 && s.window > 0 {
		window := s.window + s.guessedIn
		leeway := 1.5
		if s.busy+s.prompting == 0 { // what does not fit is then dropped, and the speed may be an old one
			leeway = 5
		}
		most = max(0, leeway*window.Seconds()/t.speeds.step*sharing-float64(slots.tokens))
	}
	guessed, allowance := s.guessed, s.allowance
	s.guessed, s.guessedIn, s.allowance = 0, 0, 0
	rest := steps*sharing - float64(slots.tokens)
	if sharing == 1 { // a step that several slots were seen to share is one step
		rest = min(rest, steps-float64(slots.most))
		rest = max(rest, min(0, steps-float64(slots.most)))
	}
	if guessed > 0 && sharing == 1 && s.guessedFor != nil && rest <= float64(maybe.Value(s.guessedFor.Held)) && len(slots.arrived) == 1 {
		s.noteLength(rest+float64(s.guessedFor.counted.generated), s.guessedFor.limit)
	}
	s.balance += rest
	if s.balance <= 0 || s.balance <= allowance+2 && !lostTail && guessed == 0 {
		// A shortfall is kept while requests queue, whose ids are drawn before their steps.
		if s.balance > 0 || s.busy == 0 {
			s.balance = 0
		}
		return -guessed
	}
	rest = max(0, min(s.balance-allowance/2, most))
	// The ids of requests that queue tell of steps early, so what does not fit in this round is kept.
	s.balance = max(0, s.balance-most)
	if s.busy+s.prompting == 0 {
		s.balance = 0
	}
	// Requests that were never seen took an id each as well.
	unseen := rest - guessed - t.capTails(slots, rest)/2
	length := s.length
	if length == 0 {
		length = usualLength
	}
	rest -= max(0, unseen) / (length + 1)
	if s.hasty == 0 && sharing > 1 {
		rest = t.capTails(slots, rest)
	}
	return rest - guessed
}

// capTails bounds the tokens put down to the ends of replies by what their callers asked for.
func (t *Tracker) capTails(slots seen, tokens float64) float64 {
	most := 0.0
	for _, r := range slots.left {
		switch {
		case !r.slot.lostTail:
		case r.limit == 0:
			return tokens
		default:
			most += float64(max(0, r.limit-r.counted.generated))
		}
	}
	return min(tokens, most)
}

// guessLast estimates the end of the reply with which a server went idle. The next request's id will correct it.
func (t *Tracker) guessLast(slots seen, span time.Duration) (tokens float64) {
	s := &t.steps
	i := slices.IndexFunc(slots.left, func(r *record) bool { return r.Task == s.newest })
	if i < 0 || !slots.left[i].slot.lostTail {
		return 0
	}
	r := slots.left[i]
	whole := s.length
	if r.limit > 0 && r.slot.outcome == Done && (!s.short || whole == 0) {
		whole = float64(r.limit)
	}
	if r.limit > 0 {
		whole = min(whole, float64(r.limit))
	}
	if r.Held != nil {
		whole = min(whole, float64(*r.Held))
	}
	tokens = max(0, whole-float64(r.counted.generated))
	if t.speeds.step > 0 && span > 0 {
		tokens = min(tokens, 1.2*span.Seconds()/t.speeds.step)
	}
	t.work.uncounted = whole == 0
	// A guess of nothing still waits for its correction.
	s.guessed, s.guessedFor, s.guessedIn = max(tokens, 1e-9), r, span
	return tokens
}

// countCancelled returns the tokens of cancelled requests, which older builds leave out of their counter.
// Steps also go to the batches of prompts, so they are believed only once callers are known to cancel.
func (t *Tracker) countCancelled(before *sample.Activity, r reading, slots seen, counted float64) float64 {
	s := &t.steps
	s.learn(r, slots)
	defer s.advance(slots)
	prompt := growth(before.Prompt, r.Prompt)
	const leastBatch = 64
	switch {
	case before.SlotSteps != nil && r.SlotSteps != nil:
		s.known = false
		s.balance += growth(before.SlotSteps, r.SlotSteps) - counted
		s.allowance += prompt / leastBatch * float64(max(1, slots.touched))
	case len(t.slots) > 0:
		// Past a million steps the count is too coarse. Ids are no proof, as other scrapers take them too.
		s.balance += t.stepsByTaskIDs(r, slots)*s.sharing(slots) - counted
		s.allowance = s.balance
	default:
		return 0
	}
	s.batches += prompt / usualBatch
	// A prompt under way is not yet booked, nor is a reply that no slot shows.
	if slots.prompting > 0 && !s.cancelling(r.at) || len(t.slots) == 0 && maybe.Value(r.Running) > 0 {
		return 0
	}
	if s.balance > s.allowance+2*float64(1+slots.touched) && t.generates {
		s.cancels, s.cancelledAt = true, r.at
	}
	rest := s.balance - s.batches
	s.allowance, s.batches = 0, 0
	if rest <= 0 && maybe.Value(r.Running) > 0 {
		return 0 // the slots are read a moment after the counters
	}
	s.balance = 0
	if rest < 1 || !s.cancelling(r.at) {
		return 0
	}
	t.work.guessed = true
	return rest
}
