package requests

import (
	"cmp"
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
)

// This file estimates what the slots missed, for a server with neither a log nor counters.

const (
	// The most batches that a prompt is taken to get through between two readings.
	mostBatches = 8
	// A length for replies of which nothing is known. It only decides how many ids their requests took.
	usualLength = 50
)

// countByTaskIDs estimates the tokens that the slots missed. It is negative where an earlier guess was too high.
func (t *Tracker) countByTaskIDs(r reading, slots seen) (rest float64) {
	s := &t.steps
	first := !s.ids.known
	steps := t.stepsByTaskIDs(r, slots)
	s.learn(r, slots)
	defer s.advance(slots)
	s.allowFor(slots)
	if first || len(slots.arrived)+len(slots.left) == 0 || !t.generates {
		return 0
	}
	t.work.guessed = t.work.guessed || len(slots.left) > 0 || s.briefRequests > 0

	sharing := 1.0
	if slots.lostTail() || s.briefRequests > 0 {
		sharing = s.sharing(slots)
	}
	switch {
	case len(slots.arrived) > 0:
		rest = t.settleSteps(steps, sharing, slots, r.span)
	case slots.decoding > 0:
		// Another slot went on, and a reply whose end was lost ended at any of its steps.
		return slots.capTails(steps / 2 * float64(len(slots.left)))
	}
	if slots.decoding == 0 {
		rest += t.guessLast(slots, r.span)
	}
	// A step that checks drafts makes several tokens, and nothing tells how many.
	drafts := slices.ContainsFunc(t.slots, func(s slot) bool { return s.Drafts })
	if drafts && rest > float64(slots.tokens) {
		t.work.lost, t.work.rateUnknown = t.work.lost+rest, true
	}
	if sharing > 1 && s.briefRequests > 0 {
		t.work.shared += max(0, rest)
		s.ids.behind = true
	}
	return rest
}

// allowFor notes the ids that went to batches of prompts and to others' polls, and so to no token.
func (s *stepState) allowFor(slots seen) {
	computed, prompting := float64(slots.computed), float64(slots.prompting)
	s.allowance += computed/leastBatch + mostBatches*prompting
	s.batches += computed/usualBatch + prompting
	if s.briefRequests == 0 { // one other program may poll as we do
		s.allowance++
		s.batches += 0.5
	}
}

// settleSteps returns the tokens that some steps stand for, less those that were seen or guessed.
func (t *Tracker) settleSteps(steps, sharing float64, slots seen, span time.Duration) float64 {
	s := &t.steps
	guessed, allowance, batches := s.guess, s.allowance, s.batches
	s.guess, s.allowance, s.batches = guess{}, 0, 0
	rest := steps*sharing - float64(slots.tokens)
	if sharing == 1 { // a step that several slots were seen to share is one step
		rest = max(rest, min(0, steps-float64(slots.most)))
	}
	last := guessed.request
	if last != nil && sharing == 1 && len(slots.arrived) == 1 && rest <= float64(maybe.Value(last.Held)) {
		s.noteLength(rest+float64(last.counted.generated), last.limit)
	}

	s.balance += rest
	nothingMissed := s.balance <= allowance+2 && !slots.lostTail() && guessed.request == nil
	if s.balance <= 0 || nothingMissed {
		// A shortfall is kept while requests can be waiting, whose ids are drawn before their steps.
		if s.balance > 0 || s.decoding == 0 {
			s.balance = 0
		}
		return -guessed.tokens
	}
	most := t.mostTokens(span+guessed.span, sharing, slots)
	rest = max(0, min(s.balance-batches, most))
	s.balance = max(0, s.balance-most)
	if s.idle() || slots.idle() {
		s.balance = 0
	}

	// Requests that were never seen took an id each as well, which passed for a step.
	unseen := max(0, rest-guessed.tokens-slots.capTails(rest)/2)
	rest -= unseen * sharing / (cmp.Or(s.brief, s.length, usualLength) + sharing)
	if s.briefRequests == 0 && sharing > 1 {
		rest = slots.capTails(rest)
	}
	return rest - guessed.tokens
}

// mostTokens is how many more tokens than were seen the time allows. The ids of
// waiting requests tell of steps early, and others' polls take ids all through an idle night.
func (t *Tracker) mostTokens(span time.Duration, sharing float64, slots seen) float64 {
	if t.speeds.step == 0 || span == 0 {
		return math.Inf(1)
	}
	leeway := 1.5
	if t.steps.idle() || slots.idle() { // what does not fit is then dropped, and the speed may be an old one
		leeway = 5
	}
	return max(0, leeway*span.Seconds()/t.speeds.step*sharing-float64(slots.tokens))
}

func (s seen) idle() bool { return s.decoding+s.prompting == 0 }

// lostTail reports whether a request left with its last count unknown.
func (s seen) lostTail() bool {
	return slices.ContainsFunc(s.left, func(r *record) bool { return r.slot.lostTail })
}

// capTails bounds the tokens put down to the ends of replies by what their callers asked for.
func (s seen) capTails(tokens float64) float64 {
	most := 0.0
	for _, r := range s.left {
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
	i := slices.IndexFunc(slots.left, func(r *record) bool { return r.Task == s.ids.newest })
	if i < 0 || !slots.left[i].slot.lostTail {
		return 0
	}
	r := slots.left[i]
	whole := s.length
	reachesLimit := r.slot.outcome == Done && (!s.short || whole == 0)
	endsAtLimit := reachesLimit || whole > float64(r.limit)
	if r.limit > 0 && endsAtLimit {
		whole = float64(r.limit)
	}
	if r.Held != nil {
		whole = min(whole, float64(*r.Held))
	}
	tokens = max(0, whole-float64(r.counted.generated))
	if t.speeds.step > 0 && span > 0 {
		tokens = min(tokens, 1.2*span.Seconds()/t.speeds.step)
	}
	t.work.uncounted = whole == 0
	s.guess = guess{request: r, tokens: tokens, span: span}
	return tokens
}
