package requests

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// A request that is cut short gets no timing line. Its end tells only the sum of
// its prompt and its reply, and newer builds do not log the prompt's length.
//
// Task ids then help. llama-server draws them from one counter, for each request,
// each cancellation, each poll and each decode step. Less the first three, an id
// says how many steps had been made when its request arrived, and a request makes
// one token in each step.

// stepClock estimates how many decode steps the server had made at each time in the log.
type stepClock struct {
	// taken counts the ids that were no steps, but for those of the polls.
	taken int64
	polls []poll
	// step is the last known number of steps, and at is when that was.
	step  float64
	at    time.Duration
	known bool
	// idleAt is when the server last ran out of work.
	idleAt time.Duration
	// unsettled are requests that were cut short since then.
	unsettled []*record
	// length is the mean length of the last few that it settled. distrustTime counts down from
	// the last request whose length was far from what its duration suggested.
	length       float64
	distrustTime int
}

type poll struct {
	at  time.Duration
	ids int64
}

// pollIDs is the number of task ids that a reading took.
func pollIDs(a *sample.Activity) (ids int64) {
	for _, asked := range []bool{len(a.Slots) > 0, a.Finished != nil, a.Glanced} {
		if asked {
			ids++
		}
	}
	return ids
}

func (c *stepClock) notePoll(a *sample.Activity, at time.Duration) {
	const keep = 8
	if len(c.polls) == keep {
		c.taken += c.polls[0].ids
		c.polls = slices.Delete(c.polls, 0, 1)
	}
	c.polls = append(c.polls, poll{at, pollIDs(a)})
}

func (c *stepClock) stepOf(task int64, at time.Duration) float64 {
	taken := c.taken
	for _, p := range c.polls {
		if p.at <= at {
			taken += p.ids
		}
	}
	return float64(task - taken)
}

// A request that takes a slot this soon after another left it was waiting for it.
const queuedWithin = 2 * time.Millisecond

func (t *Tracker) clockBegan(r *record, f fact) {
	c := &t.log.clock
	step := c.stepOf(f.Task, f.at)
	c.taken++
	if f.old || f.earliest != f.at {
		c.known, c.unsettled = false, nil
		return
	}
	// A request that was queued got its id long before its slot, so the elapsed time is the better guide.
	last := r.log.previous
	if c.known && last != nil && f.at-last.Ended < queuedWithin {
		byTime := c.step
		if t.speeds.step > 0 && !last.log.timed {
			byTime += (f.at - c.at).Seconds() / t.speeds.step
		}
		const slack = 3 // steps
		beforeLastEnded := last.log.timed && step < c.step
		farTooEarly := step+slack < (c.step+byTime)/2
		if beforeLastEnded || farTooEarly {
			step = byTime
		}
	}
	r.log.firstStep = &step
	t.clockAt(step, f.at)
}

// clockReached sets the clock from a log line that gives a request's count of tokens.
func (t *Tracker) clockReached(r *record, tokens int64, f fact) {
	if r.log.firstStep != nil {
		t.clockAt(*r.log.firstStep+extraBatches(r)+float64(tokens), f.at)
	}
}

// A prompt is computed in batches of this many tokens, unless -b says otherwise. Its last gives the first token.
const usualBatch = 2048

func extraBatches(r *record) float64 { return float64(maybe.Value(r.Computed) / usualBatch) }

func (t *Tracker) clockReleased(r *record, f fact) {
	c := &t.log.clock
	if t.Running() == 0 {
		c.idleAt = f.at
	}
	if r.State == Cancelled && r.log.firstStep != nil {
		c.unsettled = append(c.unsettled, r)
	}
}

// clockAt sets the clock, and settles the requests that were cut short since it was last set.
func (t *Tracker) clockAt(step float64, at time.Duration) {
	c := &t.log.clock
	busyUntil := at
	if c.idleAt > c.at {
		busyUntil = c.idleAt
	}
	for _, r := range c.unsettled {
		after := busyUntil - r.Ended
		if r.log.counted || after > max(r.Ended-r.Began, time.Second) {
			continue // too many steps came after it to count back over them
		}
		last := step
		if after > 0 {
			last -= (step - c.step) * float64(after) / float64(busyUntil-c.at)
		}
		t.settleCutShort(r, int64(math.Round(last-*r.log.firstStep-extraBatches(r))), at)
	}
	c.step, c.at, c.known, c.unsettled = step, at, true, nil
}

// settleCutShort gives a request the tokens that the clock shows. If its row has gone out, only the totals change.
func (t *Tracker) settleCutShort(r *record, tokens int64, at time.Duration) {
	tooMany := tokens > maybe.Value(r.Held)+r.log.shifted || t.likelyPolls(r, tokens, at)
	if tooMany || r.inPrompt() {
		return
	}
	tokens = max(tokens, r.latest.tokens, 0)
	t.checkGuess(r, tokens)
	t.generated(r, tokens)
	r.Guessed.Generated = true
	r.log.settled = true
	if t.speeds.step == 0 && tokens > 10 {
		t.speeds.step = (r.Ended - r.Began).Seconds() / float64(tokens)
	}
}

// likelyPolls reports whether the ids since a request began are mostly other programs' polls, which over a long idle time
// would pass for many tokens. Ids that came faster than anyone polls are tokens, even at many times the last known speed.
func (t *Tracker) likelyPolls(r *record, ids int64, at time.Duration) bool {
	const (
		mostPollsASecond = 20
		leeway           = 4 // the speed can be an old one
	)
	mostPolls := mostPollsASecond * (at - r.Began).Seconds()
	if t.speeds.step == 0 || mostPolls < float64(ids)/2 {
		return false
	}
	byTime := (r.Ended - r.Began).Seconds() / t.speeds.step
	return float64(ids) > leeway*(byTime+1)
}

// checkGuess learns whether a request's time tells its length. It does not where prompts take most of it, at a speed that varies.
func (t *Tracker) checkGuess(r *record, tokens int64) {
	const (
		within, slack = 1.5, 5
		distrustFor   = 4 // requests
	)
	c := &t.log.clock
	c.length, c.distrustTime = runningMean(c.length, float64(tokens)), max(0, c.distrustTime-1)
	guess, ok := t.tokensByTime(r, maybe.Value(r.Held)+r.log.shifted)
	if ok && float64(max(guess, tokens)) > within*float64(min(guess, tokens))+slack {
		c.distrustTime = distrustFor
	}
}

// inPrompt reports whether a request that was cut short is known to have been still in its prompt.
func (r *record) inPrompt() bool {
	if r.Prompt == nil {
		return false
	}
	margin := 0.0
	if r.Guessed.Prompt {
		margin = r.log.promptError
	}
	return float64(maybe.Value(r.Held)+r.log.shifted) < float64(*r.Prompt)-margin
}

// countCutShort counts the tokens of a request that was cancelled or failed, by the best evidence so far.
func (t *Tracker) countCutShort(r *record, held int64) {
	switch {
	case r.inPrompt():
		r.log.counted = true
		t.generated(r, 0)
	case r.promptKnown():
		r.log.counted, r.Guessed.Generated = true, false
		// With no more than its prompt in the slot, it was most likely cut off in the last batch.
		if held == *r.Prompt && r.latest.tokens == 0 {
			r.Guessed.Generated = true
			t.generated(r, 0)
		} else {
			t.generated(r, held-*r.Prompt+1)
		}
	case r.log.settled:
	case r.Prompt != nil && r.log.promptError <= 5:
		r.Guessed.Generated = true
		t.generated(r, max(held-*r.Prompt+1, r.latest.tokens))
	default:
		r.Guessed.Generated = true
		t.guessCutShort(r, held)
	}
	addsAGuess := r.Guessed.Generated && !r.unlisted
	t.work.guessed = t.work.guessed || addsAGuess
}

// guessCutShort estimates the tokens of a request that the clock has not settled. The next request's id will correct the totals.
func (t *Tracker) guessCutShort(r *record, held int64) {
	c := &t.log.clock
	tokens, timed := t.tokensByTime(r, held)
	seenGenerating := r.latest.tokens > 0
	switch {
	case timed && seenGenerating:
	case c.distrustTime > 0:
		tokens = max(min(int64(math.Round(c.length)), held), r.latest.tokens)
	case !timed, c.length == 0 && r.log.firstStep != nil: // no guess has been checked yet
		return
	}
	if r.slot.promptHeld > 0 {
		tokens = min(tokens, max(0, held-r.slot.promptHeld+1))
	}
	t.generated(r, tokens)
}

// timeCutShort estimates the speed of a cancelled reply, which the log does not time.
func (t *Tracker) timeCutShort(r *record) {
	const leastTokens = 25 // as the count can be a few off
	tokens := maybe.Value(r.Generated)
	tail := tokens - r.latest.tokens
	switch {
	case r.State != Cancelled || r.unlisted || r.inherited || tail < leastTokens:
	case r.Slack == 0 && r.latest.tokens > 0:
		t.work.cutShort.add(float64(tail), (r.Ended - r.latest.at).Seconds())
	case r.Slack == 0 || r.log.answered:
		// Its prompt's time is not known, so that must be a small part of the whole.
		const tokensPerStep = 10 // a prompt goes at least this much faster than a reply
		if maybe.Value(r.Computed)/tokensPerStep < tokens/5 {
			t.work.cutShort.add(float64(tokens), (r.Ended - r.Began).Seconds())
		}
	}
}

// tokensByTime estimates a reply from how long its request held the slot, and from the last known speeds.
func (t *Tracker) tokensByTime(r *record, held int64) (tokens int64, ok bool) {
	step := t.speeds.step
	untimed := r.Slack > 0 && r.latest.tokens == 0
	if step == 0 || untimed {
		return 0, false
	}
	if r.latest.tokens > 0 {
		return min(held, r.latest.tokens+int64(max(0, r.Ended-r.latest.at).Seconds()/step)), true
	}
	// Each token that it holds took either a prompt token's time or a step's.
	perPrompt := 0.0
	if t.speeds.prompt > 0 {
		perPrompt = min(1/t.speeds.prompt, step/2)
	}
	fresh := float64(held) - r.Choice.Kept*float64(maybe.Value(r.Choice.Held))
	estimate := ((r.Ended - r.Began).Seconds() - fresh*perPrompt) / (step - perPrompt)
	return int64(math.Round(max(0, min(estimate+1, fresh)))), true
}
