package requests

import (
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// slot is a slot as the last reading showed it.
type slot struct {
	sample.Slot
	record *record
	// speed is that of a request which generated from the reading before to this one.
	speed *float64
}

// inSlot is what the readings know of a request.
type inSlot struct {
	// busy counts the readings that showed it at work, and decoding those in which it had tokens.
	busy, decoding int
	// waiting is set while its slot still shows the last request's count, which is stale.
	waiting bool
	stale   int64
	// promptHeld is the most that its slot held before its first token, which is all prompt.
	promptHeld int64
	// left is set once its slot is seen without it, as outcome; lostTail if its last count is not known.
	left, lostTail bool
	outcome        State
	leftAt         time.Duration
	// replaced is set where that slot had gone on to another request, so that the outcome is a guess.
	replaced bool
	// overdue is set once a round has ended in which the log should have told what the slots showed.
	overdue bool
}

// cancelled reports whether its slot showed that for sure.
func (s inSlot) cancelled() bool { return s.outcome == Cancelled && !s.replaced }

// seen is what the slots did between two readings.
type seen struct {
	// tokens is what they were seen to make, and most is the greatest part of that in any one.
	tokens, most int64
	// arrived are the requests that no reading had shown, and left those that are no longer there.
	arrived, left []*record
	// decoding and prompting count the busy slots, and touched those that worked at all.
	decoding, prompting, touched int
	computed                     int64
}

func (s *seen) add(tokens int64) {
	s.tokens += tokens
	s.most = max(s.most, tokens)
}

// readSlots updates the records. The tokens in the first reading were made before watching began, and are not counted.
func (t *Tracker) readSlots(r reading, first bool) (all seen) {
	shown := r.Slots
	if len(shown) == 0 {
		// The slots are not asked for while the counters say that all are idle.
		if r.Running == nil || *r.Running > 0 {
			return all
		}
		for _, s := range t.slots {
			shown = append(shown, sample.Slot{ID: s.ID, Context: s.Context})
		}
	}
	slots := make([]slot, len(shown))
	for i, s := range shown {
		var before slot
		if i < len(t.slots) && t.slots[i].ID == s.ID {
			before = t.slots[i]
		}
		slots[i] = slot{Slot: s}
		t.generates = t.generates || s.Decoded > 0 || s.Replied
		if first {
			t.inherit(&slots[i], r.at)
		} else {
			t.follow(before, &slots[i], r, &all)
		}
		now := slots[i]
		switch {
		case !now.Busy || now.record == nil:
		case now.Decoded > 0 && !now.record.slot.waiting:
			all.decoding++
		default:
			all.prompting++
		}
	}
	t.slots = slots
	t.noticeUnreleased(r)
	return all
}

// inherit takes a slot of the first reading.
func (t *Tracker) inherit(s *slot, at time.Duration) {
	if s.Task == nil || !s.Busy {
		return
	}
	r := t.find(*s.Task)
	if r == nil {
		r = t.open(s.ID, *s.Task, at, at)
		r.inherited, r.Guessed.Times = true, true
	}
	s.record = r
	r.slot.waiting, r.slot.stale = s.Stale, s.Decoded
	inherited := r.inherited
	t.update(s, at)
	if inherited {
		r.inherited = false
		r.counted.computed, r.counted.cached = maybe.Value(r.Computed), maybe.Value(r.Cached)
		if r.State == Decode {
			r.slot.decoding++ // it is no short one that came and went
		}
	}
}

// follow takes a slot from one reading to the next.
func (t *Tracker) follow(before slot, now *slot, at reading, all *seen) {
	same := before.Task != nil && now.Task != nil && *before.Task == *now.Task
	if same && !before.Busy {
		now.record = before.record
		return
	}
	old := before.record
	if !before.Busy {
		old = nil
	}
	if old != nil || now.Task != nil {
		all.touched++
	}
	var tokens int64
	stale := !same && now.Task != nil && t.isStale(before, now.Slot, at)
	if old != nil && !same {
		tokens += t.replaced(old, now.Slot, stale, at.at)
		all.left = append(all.left, old)
	}
	if now.Task == nil {
		return
	}
	r := old
	if !same || r == nil {
		r = t.find(*now.Task)
		if r == nil {
			r = t.open(now.ID, *now.Task, at.at-at.span, at.at)
		}
		r.slot.waiting, r.slot.stale = stale, now.Decoded
		all.arrived = append(all.arrived, r)
	}
	now.record = r
	counted, computed := r.counted.generated, maybe.Value(r.Computed)
	t.update(now, at.at)
	all.add(tokens + r.counted.generated - counted)
	all.computed += max(0, maybe.Value(r.Computed)-computed)
	if !now.Busy {
		all.left = append(all.left, r)
	}
	steady := same && now.Busy && r.slot.decoding > 1 && at.span > 0
	if steady {
		t.timeSlot(now, now.Decoded-before.Decoded, at.span)
	}
}

// isStale reports whether a slot with a new request still shows the count of an
// older one, as builds up to 9222 do until the new one's first token.
func (t *Tracker) isStale(before slot, now sample.Slot, at reading) bool {
	if now.Stale || now.Decoded == 0 {
		return now.Stale
	}
	r := t.find(*now.Task)
	if r != nil && r.log.began {
		// Only a cancelled request leaves a count with no mark on it.
		last := r.log.previous
		if last == nil || last.State == Done || last.Generated == nil || r.State == Done {
			return false
		}
		off := now.Decoded - *last.Generated
		const guessedWithin = 3
		nearGuess := last.Guessed.Generated && max(off, -off) <= guessedWithin
		return off == 0 || nearGuess
	}
	long := before.record != nil && (before.record.slot.decoding > 1 || before.record.slot.waiting)
	switch {
	case before.Busy: // a new request seldom passes a long one so soon, and only if that has finished
		mayHaveFinished := t.mostBooked(at) >= float64(before.Decoded) && !t.steps.cancelling(at.at)
		return long && now.Busy && now.Decoded >= before.Decoded && !mayHaveFinished
	case now.Busy:
		return before.Cut && now.Decoded == before.Decoded
	}
	// A request that made no token, as for an embedding, leaves the count as it was.
	if now.Decoded != before.Decoded {
		return false
	}
	if at.Finished != nil && t.applied.Finished != nil && !now.Cut {
		return t.mostBooked(at) < float64(now.Decoded)
	}
	return now.Cut && before.Cut
}

// mostBooked is the most tokens that the requests which finished since the last reading can have had; zero with no counter.
func (t *Tracker) mostBooked(at reading) float64 {
	if at.Finished == nil || t.applied.Finished == nil {
		return 0
	}
	return at.Finished.Value + at.Finished.Step - t.applied.Finished.Value
}

// replaced ends a request whose slot has gone on to another, and returns the tokens that this showed of it.
func (t *Tracker) replaced(r *record, next sample.Slot, stale bool, at time.Duration) (tokens int64) {
	r.slot.left, r.slot.leftAt, r.slot.outcome, r.slot.lostTail = true, at, Done, true
	r.slot.replaced = true
	// The stale count is its last, unless yet another request came between them.
	if stale && !r.slot.waiting && next.Decoded >= r.counted.generated && !r.log.released {
		tokens, r.slot.lostTail = next.Decoded-r.counted.generated, false
		t.generated(r, next.Decoded)
		if !next.Stale {
			r.slot.outcome = Cancelled
		}
	}
	return tokens
}

// update takes in what a slot shows of its request.
func (t *Tracker) update(s *slot, at time.Duration) {
	r := s.record
	r.limit = s.Limit
	if s.Context > 0 {
		r.Context = new(s.Context)
	}
	// A count that has not moved is still the old one, unless the request has replied.
	replied := s.Replied && r.slot.busy > 0 && t.applied.Finished == nil
	if s.Decoded != r.slot.stale || replied {
		r.slot.waiting = false
	}
	if s.Busy {
		t.working(r, s.Slot, at)
	} else {
		t.finished(r, s.Slot, at)
	}
}

func (t *Tracker) working(r *record, s sample.Slot, at time.Duration) {
	r.slot.busy++
	decoding := s.Decoded > 0 && !r.slot.waiting
	if s.Computed != nil && !r.log.timed {
		t.computed(r, *s.Computed, at)
		r.Cached = s.Cached
	}
	if !decoding {
		if s.Computed != nil && maybe.Value(s.Cached)+*s.Computed <= maybe.Value(s.Held) {
			r.slot.promptHeld = maybe.Value(s.Held)
		}
		if s.Held != nil && !r.log.released {
			r.Held = s.Held
		}
		return
	}
	r.slot.decoding++
	if s.Held != nil && r.log.shifted == 0 && !r.promptKnown() {
		// Its last token has not entered the slot yet.
		r.Prompt, r.Guessed.Prompt = new(max(0, *s.Held-s.Decoded+1)), false
		if s.Computed != nil && s.Cached != nil {
			r.Prompt = new(*s.Computed + *s.Cached)
		}
	}
	if at < r.latest.at || r.log.timed {
		return
	}
	r.latest.tokens, r.latest.at = s.Decoded, at
	if !r.log.released {
		r.Held = s.Held
		t.generated(r, s.Decoded)
	}
}

// finished takes an idle slot's last request.
func (t *Tracker) finished(r *record, s sample.Slot, at time.Duration) {
	r.slot.left, r.slot.leftAt, r.slot.outcome = true, at, Done
	if s.Cut && t.generates {
		r.slot.outcome = Cancelled
	}
	held := maybe.Value(s.Held)
	switch {
	case r.log.timed:
	case r.slot.waiting, !t.generates:
		t.generated(r, 0)
	case s.Decoded > 0:
		r.Guessed.Generated, r.log.counted = false, true
		t.generated(r, s.Decoded)
	case r.log.released:
	case r.promptKnown() && held-*r.Prompt+1 >= r.counted.generated:
		// New builds zero an idle slot's counts, but it still holds the prompt and the reply.
		t.generated(r, held-*r.Prompt+1)
	default:
		r.slot.lostTail = true
	}
	if held > 0 && !r.log.released {
		r.Held = &held
	}
}

// timeSlot notes the speed of a request that generated all the time between two readings.
func (t *Tracker) timeSlot(s *slot, tokens int64, span time.Duration) {
	if tokens < 0 {
		return
	}
	s.speed = new(float64(tokens) / span.Seconds())
	t.work.steady.add(float64(tokens), span.Seconds())
	if tokens == 0 {
		return
	}
	t.speeds.step = span.Seconds() / float64(tokens)
	r := s.record
	if r.log.timed {
		return
	}
	if r.DecodeTime == nil {
		// Its earlier tokens are taken to have come at this speed.
		r.DecodeTime, r.Guessed.Times = new(seconds(float64(s.Decoded-1)*t.speeds.step)), true
		first := r.latest.at - *r.DecodeTime - r.Began
		if first > 4*r.Slack && r.slot.busy > r.slot.decoding {
			r.PromptTime = &first
		}
	} else if !r.log.decodeTimed {
		r.DecodeTime = new(*r.DecodeTime + span)
	}
}

// A log's times can be this far from those of the readings.
const logLag = time.Second

// noticeUnreleased finds the requests that the log left open, but that their slots do not hold.
func (t *Tracker) noticeUnreleased(at reading) {
	for _, r := range t.records {
		looked := r.log.began && r.slot.busy == 0 && !r.slot.left && at.at > r.Began+r.Slack+logLag
		if !looked || r.State.Ended() || r.Slot < 0 || r.Slot >= int64(len(t.slots)) {
			continue
		}
		r.slot.left, r.slot.leftAt, r.slot.outcome, r.slot.lostTail = true, at.at, Done, true
		r.unlisted = r.inherited
	}
}

// Slot is a place for a request.
type Slot struct {
	ID, Context int64
	// State is empty for an idle one.
	State           State
	Generated, Held *int64
	Speed           *float64
}

// Slots are as the last reading showed them.
func (t *Tracker) Slots() []Slot {
	list := make([]Slot, len(t.slots))
	for i, s := range t.slots {
		list[i] = Slot{ID: s.ID, Context: s.Context}
		if !s.Busy {
			continue
		}
		list[i].State, list[i].Generated, list[i].Held = Prompt, new(int64(0)), s.Held
		waiting := s.record != nil && s.record.slot.waiting
		if s.Decoded > 0 && !waiting {
			list[i].State, list[i].Generated, list[i].Speed = Decode, new(s.Decoded), s.speed
		}
	}
	return list
}
