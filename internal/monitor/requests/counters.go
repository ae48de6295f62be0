package requests

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// counterState reconciles the records with the server's counter of finished requests' tokens.
type counterState struct {
	// ahead is the tokens that were counted of ended requests, and that the counter does not hold yet:
	// it is rounded, and the slots are read a moment after it.
	ahead float64
	// lately is the tokens of the last round in which a live counter moved.
	lately float64
	// onlyPrompts says, where no slots tell, that no running request has had its first token.
	onlyPrompts bool
}

// countGenerated adds the tokens between two readings that no record explains, from the best count that there is.
func (t *Tracker) countGenerated(before *sample.Activity, r reading, slots seen) {
	w := &t.work
	var finished float64
	if before.Finished != nil && r.Finished != nil {
		finished = growth(&before.Finished.Value, &r.Finished.Value)
		t.generates = t.generates || r.Finished.Value > 0
	}
	took := growth(before.FinishedSeconds, r.FinishedSeconds)
	if finished > 0 && !t.log.follows {
		// Each request's first token comes with its prompt, before that time starts.
		w.finished.add(finished-float64(max(1, len(slots.left))), took)
	}
	w.worked = w.worked || slots.touched > 0 || growth(before.SlotSteps, r.SlotSteps) > 0
	w.moved = w.moved || slots.tokens > 0 || slots.computed > 0 || len(slots.arrived) > 0 || growth(before.SlotSteps, r.SlotSteps) > 0
	hasSlots := len(t.slots) > 0
	if !hasSlots && r.Running != nil && before.Running != nil && *r.Running == *before.Running {
		w.streams = *r.Running
	}

	switch {
	case r.Generated != nil:
		t.countLive(before, r)
	case t.log.follows:
		w.counts = true
		t.counter.ahead = 0
		// The task ids take over from this reading, should the log fall silent.
		t.steps = stepState{}
		if hasSlots {
			t.steps.ids.begin(t.slots)
			t.steps.ids.taken = pollIDs(r.Activity)
		}
		if !hasSlots && r.Finished != nil {
			t.rateFromSteps(before, r, finished)
		}
	case r.Finished != nil:
		w.counts = true
		rest := t.counter.settle(finished, r, slots)
		// The builds that count cached tokens also count cancelled requests.
		if r.PromptCached == nil {
			rest += t.countCancelled(before, r, slots, float64(slots.tokens)+rest)
		}
		t.addRest(rest, slots, r)
		if !hasSlots {
			t.rateFromSteps(before, r, finished)
		}
	case hasSlots:
		w.counts = true
		t.addRest(t.countByTaskIDs(r, slots), slots, r)
	default:
		w.rateUnknown = true
	}
}

// countLive reads a counter that moves with every token. The records are then not needed for the total.
func (t *Tracker) countLive(before *sample.Activity, r reading) {
	w := &t.work
	w.counts = true
	w.live += growth(before.Generated, r.Generated)
	w.hasLive = true
	if r.Pace != nil { // recordings of version 1 can hold a pace in place of the log
		w.rateOnly, w.hasRateOnly = w.rateOnly+growth(new(0.0), r.Pace.Tokens), true
		w.rateGuessed, w.rateUnknown, w.moved = true, w.rateUnknown || r.Pace.Tokens == nil, true
		return
	}
	w.guessed = w.guessed || r.Estimated
	// A closed connection takes its count with it. That is estimated as one recent round's tokens.
	if r.Dropped {
		const least = 20
		w.lost += max(least, t.counter.lately, w.live)
		w.rateUnknown = true
	} else if w.live > 0 {
		t.counter.lately = w.live
	}
}

// settle returns the part of the counter's growth that the slots did not show.
func (c *counterState) settle(grown float64, r reading, slots seen) float64 {
	for _, request := range slots.left {
		// Where a cancellation is only a guess, the count of steps makes up for it if it was right.
		leftOut := request.slot.cancelled() && r.PromptCached == nil
		if !leftOut {
			c.ahead += float64(request.counted.generated)
		}
	}
	c.ahead -= grown
	if rest := -c.ahead; rest > r.Finished.Step {
		c.ahead = 0
		return rest
	}
	// What an idle server has not booked was cancelled, and never will be.
	idle := maybe.Value(r.Running) == 0 && slots.idle() && len(slots.left) == 0
	if idle {
		c.ahead = min(c.ahead, r.Finished.Step)
	}
	return 0
}

// addRest adds tokens that no record explains. It shares them among the requests whose last count was not seen.
func (t *Tracker) addRest(rest float64, slots seen, at reading) {
	t.work.generated += rest
	lost := slices.DeleteFunc(slices.Clone(slots.left), func(r *record) bool { return !r.slot.lostTail })
	for _, r := range lost {
		tail := max(0, rest) / float64(len(lost))
		if r.limit > 0 {
			tail = min(tail, float64(max(0, r.limit-r.counted.generated)))
		}
		// A request gets a count if it was alone and the server counted it, or if at least half of its reply was seen.
		isReply := r.limit > 0 || r.slot.decoding > 0
		alone := at.Finished != nil && slots.touched == 1 && len(slots.left) == 1 && isReply
		r.Guessed.Generated = true
		if alone || float64(r.counted.generated) >= tail {
			r.Generated = maybe.NonZero(r.counted.generated + int64(tail))
		} else {
			r.Generated = nil
		}
	}
}

// rateFromSteps gives a speed where no slots show the requests under way: a busy slot makes one token in each batch.
func (t *Tracker) rateFromSteps(before *sample.Activity, r reading, finished float64) {
	w, c := &t.work, &t.counter
	prompt := growth(before.Prompt, r.Prompt)
	wasIdle := maybe.Value(before.Running) == 0
	w.hasRateOnly = true
	// A prompt is booked at its first token; past six digits a short one may not show.
	unbooked := r.Prompt != nil && *r.Prompt < 1e6 && prompt == 0 && finished == 0
	c.onlyPrompts = unbooked && (c.onlyPrompts || wasIdle)
	// Embedding requests take batches too, and generate nothing.
	embedding := !t.generates && maybe.Value(before.Prompt) > 0 && prompt > 0
	switch {
	case c.onlyPrompts:
	case wasIdle && maybe.Value(r.Running) == 0 && !t.steps.cancelling(r.at):
		w.rateOnly += finished
	case before.SlotSteps == nil || r.SlotSteps == nil || embedding:
		w.rateUnknown = true
	default:
		w.rateOnly += growth(before.SlotSteps, r.SlotSteps)
		w.rateGuessed = true
	}
}

// promptState counts prompt tokens. Both the counters and the records can miss
// some, as older builds' counters do all of an embedding's, so the greater sum holds.
type promptState struct {
	computed, cached sums
	// underWay says that the last reading counted part of a prompt that had not ended.
	underWay bool
}

// sums is how far a counter is ahead of the records, or if negative behind.
type sums struct{ lead float64 }

// add returns how much the greater of the two has grown.
func (s *sums) add(byCounter, byRecords float64) float64 {
	grown := byRecords + max(0, s.lead+byCounter-byRecords) - max(0, s.lead)
	s.lead += byCounter - byRecords
	return max(0, grown)
}

func (t *Tracker) countPrompts(before *sample.Activity, r reading, slots seen) {
	w := &t.work
	w.cached += growth(before.PromptCached, r.PromptCached)
	tokens := growth(before.Prompt, r.Prompt)
	w.prompt += tokens
	w.countsPrompts = w.countsPrompts || r.Prompt != nil
	w.countsCached = w.countsCached || r.PromptCached != nil
	if len(r.Slots) > 0 && slices.ContainsFunc(r.Slots, func(s sample.Slot) bool { return s.Computed != nil }) {
		w.countsPrompts, w.countsCached = true, true
	}
	t.noteUnseenPrompts(before, r, slots)

	firstTokens, waited := growth(before.FirstTokens, r.FirstTokens), growth(before.FirstTokenSeconds, r.FirstTokenSeconds)
	w.firstTokens.add(firstTokens, waited)
	continued := t.prompts.underWay
	t.prompts.underWay = tokens > 0 && firstTokens == 0
	switch {
	case r.Timings != nil && r.Timings.PromptSeconds != nil:
		was := maybe.Value(before.Timings)
		w.counted.add(growth(was.PromptTokens, r.Timings.PromptTokens), growth(was.PromptSeconds, r.Timings.PromptSeconds))
	case tokens == 0:
	case r.PromptSeconds != nil:
		w.counted.add(tokens, growth(before.PromptSeconds, r.PromptSeconds))
	case r.Generated == nil: // its prompts are booked when their replies end
	case waited > 0 && !continued: // whole prompts, which took as long as their first tokens, queueing included
		w.underWay.add(tokens, waited)
	default:
		w.underWay.add(tokens, r.span.Seconds())
	}
}

// noteUnseenPrompts counts the requests whose prompts nothing counted.
func (t *Tracker) noteUnseenPrompts(before *sample.Activity, r reading, slots seen) {
	w := &t.work
	grew := growth(before.Prompt, r.Prompt) > 0
	w.prompts += float64(len(slots.left))
	if grew && len(slots.left) == 0 {
		w.prompts++
	}
	embedsUncounted := !t.generates && !grew && r.PromptCached == nil
	counted := r.Prompt != nil && !embedsUncounted
	if t.log.follows || counted {
		return
	}
	for _, left := range slots.left {
		if left.slot.decoding == 0 {
			w.unseenPrompts++
		}
	}
	othersBetween := t.steps.briefRequests > 0 && len(slots.arrived) > 0
	cameAndWent := len(t.slots) == 0 && growth(before.SlotSteps, r.SlotSteps) > 0 && maybe.Value(r.Running) == 0
	if othersBetween || cameAndWent {
		w.unseenPrompts++
	}
}

func (t *Tracker) countOthers(before *sample.Activity, r reading) {
	c := &t.work.others
	addGrowth(&c.Drafted, before.Drafted, r.Drafted)
	addGrowth(&c.Accepted, before.DraftAccepted, r.DraftAccepted)
	addGrowth(&c.Preemptions, before.Preemptions, r.Preemptions)
}

func addGrowth(sum **float64, before, after *float64) {
	if after != nil {
		*sum = new(maybe.Value(*sum) + growth(before, after))
	}
}

// zeroed is the reading that a server would have given at its start.
func zeroed(a *sample.Activity) *sample.Activity {
	zero := new(0.0)
	return &sample.Activity{
		Generated: zero, Finished: &sample.Counter{}, FinishedSeconds: zero, SlotSteps: zero,
		Prompt: zero, PromptSeconds: zero, PromptCached: zero,
		Timings: &sample.Timings{PromptTokens: zero, PromptSeconds: zero},
		Drafted: zero, DraftAccepted: zero, Preemptions: zero, FirstTokens: zero, FirstTokenSeconds: zero, Instance: a.Instance,
	}
}

// growth is how far a counter rose; zero if it fell or either end is unknown.
func growth(before, after *float64) float64 {
	if before == nil || after == nil || !(*after > *before) {
		return 0
	}
	return min(*after-*before, 1e15)
}

func fell(before, after *float64) bool { return before != nil && after != nil && *after < *before }

// No request lasts longer, and sums of such times cannot overflow.
const longest = 1e7 * time.Second

func seconds(s float64) time.Duration {
	return time.Duration(max(0, min(s, longest.Seconds())) * float64(time.Second))
}

func millis(ms float64) time.Duration { return seconds(ms / 1000) }
