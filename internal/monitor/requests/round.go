package requests

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
)

// Round is what a model did since the round before.
type Round struct {
	// Ended has the requests that ended, in the order in which they began.
	Ended  []Record
	Counts Counts
	// Rates is nil where the round had nothing to give them from. Its tokens then count in the next.
	Rates *Rates
	// Prompts are those whose speed became known.
	Prompts Prompts
	// Worked is set if any request ran, and Moved if any came further.
	Worked, Moved bool
}

// Counts are how much the totals have grown. A nil one is not counted by this server.
type Counts struct {
	Generated, Prompt, Cached, Drafted, Accepted, Preemptions *float64
	// Guessed says that Generated is an estimate. Doubtful is the part of it that can be far off.
	Guessed  bool
	Doubtful float64
	// Lost is roughly how many more were made, which nothing counted.
	Lost float64
	// PromptGuessed is the same for Prompt. Of Prompts requests, Unseen ended with theirs uncounted.
	PromptGuessed   bool
	Prompts, Unseen float64
}

// Prompts are so many computed tokens, and the time that they took.
type Prompts struct {
	Tokens, Seconds float64
	Guessed         bool
}

// Speed is in tokens a second.
func (p Prompts) Speed() *float64 { return timing{p.Tokens, p.Seconds}.speed() }

// Rates are a round's speeds in tokens a second, and its mean wait for a first token. A nil one is unknown.
type Rates struct {
	// Decode is of all requests together, and Stream of one while it generated.
	Decode, Stream *float64
	FirstTokenMs   *float64
	// These say which are estimates.
	DecodeGuessed, StreamGuessed bool
}

// work gathers a round's evidence.
type work struct {
	// read is set if a reading came, and span is the watched time that the readings cover.
	read bool
	span time.Duration

	// generated is what the records and the counts beside them have grown by, and live what a counter of every token has.
	generated, live float64
	hasLive         bool
	// rateOnly replaces generated in the rate, where generated grows only as requests end.
	rateOnly    float64
	hasRateOnly bool
	// counts says that tokens are counted at all, and rateUnknown that this round's tokens are not known.
	counts, rateUnknown  bool
	guessed, rateGuessed bool
	// gap says that the log skipped lines, which can have told of requests.
	gap bool
	// uncounted says that a reply ended whose tokens only a later round will show.
	uncounted bool
	// shared is the part of generated that rests on a guess of how many slots shared each step.
	shared float64
	// lost is roughly the tokens that nothing counted.
	lost          float64
	worked, moved bool
	// streams is the number of requests that ran throughout, where no slots tell.
	streams int64

	prompt, cached              float64
	countsPrompts, countsCached bool
	prompts, unseenPrompts      float64
	logDrafted, logAccepted     float64
	others                      Counts

	// Replies are timed between readings, as they finish, or roughly as they are cancelled.
	steady, finished, cutShort timing
	// Prompts are timed by the counters or the log; else as embeddings, or while under way.
	counted, told, embedded, underWay timing
	firstTokens                       timing

	carried
}

// carried is what one round leaves for the next.
type carried struct {
	// debt is what was counted too much, and is taken off what comes next, as totals never fall.
	debt float64
	// unrated is the tokens of rounds that gave no rate, with their guessed mark.
	unrated        float64
	unratedGuessed bool
}

// timing is a count, and the seconds that it took.
type timing struct{ count, seconds float64 }

func (t *timing) add(count, seconds float64) {
	if count >= 0 && seconds > 0 {
		t.count, t.seconds = t.count+count, t.seconds+seconds
	}
}

func (t timing) speed() *float64 {
	if t.seconds <= 0 {
		return nil
	}
	return new(t.count / t.seconds)
}

// Close ends a round.
func (t *Tracker) Close(now time.Duration) Round {
	spanHolds := true
	for _, r := range t.readings {
		before := t.work.generated + t.work.live
		t.apply(r)
		unwatchedTokens := r.span == 0 && t.work.generated+t.work.live > before
		spanHolds = spanHolds && !unwatchedTokens
	}
	// Tokens from a time that was not watched would go into the rate of the rest of the round.
	if !spanHolds {
		t.work.span = 0
	}
	clear(t.readings)
	t.readings = t.readings[:0]
	t.endLeft()
	t.adopt()

	var round Round
	for _, r := range t.records {
		if r.log.released {
			t.conclude(r)
		}
		if r.State.Ended() && !r.unlisted {
			round.Ended = append(round.Ended, t.describe(r, now))
			t.timeFirstToken(r)
		}
	}
	round.Counts = t.counts()
	round.Rates = t.rates(round.Counts, now)
	w := &t.work
	round.Prompts = w.promptTimes()
	busy := maybe.Value(round.Counts.Generated) > 0 || maybe.Value(round.Counts.Prompt) > 0
	round.Worked, round.Moved = w.worked || busy, w.moved || busy || len(round.Ended) > 0
	t.catchUp(&round.Counts)

	t.dropEnded()
	t.work, t.closedAt = work{carried: w.carried}, now
	return round
}

// promptTimes takes the best of the round's timings.
func (w *work) promptTimes() Prompts {
	for i, t := range []timing{w.counted, w.told, w.embedded, w.underWay} {
		if t.count > 0 {
			return Prompts{Tokens: t.count, Seconds: t.seconds, Guessed: i >= 2}
		}
	}
	return Prompts{}
}

// endLeft ends the requests that their slots no longer hold. The log gets one more round to tell how.
func (t *Tracker) endLeft() {
	for _, r := range t.records {
		startUntold := !r.inherited && !r.Guessed.Times && !r.log.began
		endUntold := r.slot.left && !r.log.released
		untold := startUntold || endUntold
		if r.State.Ended() || !untold {
			continue
		}
		if t.log.follows && !r.slot.overdue {
			r.slot.overdue = true
			continue
		}
		t.work.guessed = t.work.guessed || t.log.follows // nothing counted the short requests of these two rounds
		// The log has stopped, or is on a hung mount, so the readings do the counting from here on.
		t.log.follows = false
		if r.slot.left {
			r.Guessed.Generated = r.Guessed.Generated || r.slot.lostTail
			r.end(r.slot.outcome, r.slot.leftAt)
			r.estimateEnd(t.speeds.step)
		}
	}
}

// estimateEnd places the end of a request that only the readings saw: it came between two of them.
func (r *record) estimateEnd(step float64) {
	r.Guessed.Times = true
	tail := maybe.Value(r.Generated) - r.latest.tokens
	if r.latest.tokens > 0 && tail >= 0 && step > 0 {
		r.Ended = max(r.Began, min(r.Ended, r.latest.at+seconds(float64(tail)*step)))
	}
}

// timeFirstToken counts an ended request's wait for its first token, which the log tells only then.
func (t *Tracker) timeFirstToken(r *record) {
	if !r.log.timed || r.PromptTime == nil {
		return
	}
	t.work.firstTokens.add(1, (*r.PromptTime + maybe.Value(r.Waited)).Seconds())
}

func (t *Tracker) dropEnded() {
	for _, r := range t.records {
		if r.State.Ended() {
			t.closed = append(t.closed, r)
		}
	}
	t.records = slices.DeleteFunc(t.records, func(r *record) bool { return r.State.Ended() })
	t.closed = slices.Delete(t.closed, 0, max(0, len(t.closed)-keepClosed-len(t.slots)))
}

func (t *Tracker) counts() Counts {
	w := &t.work
	c := w.others
	missed := w.gap && w.worked && t.log.follows
	c.Guessed, c.PromptGuessed = w.guessed || missed, missed
	c.Prompts, c.Unseen = w.prompts, w.unseenPrompts
	if w.counts || t.log.follows || w.generated != 0 {
		tokens := w.generated - w.debt
		if w.hasLive {
			tokens = w.live
		}
		w.debt = max(0, -tokens)
		c.Generated, c.Doubtful, c.Lost = new(max(0, tokens)), w.shared, w.lost
	}
	if c.Drafted == nil && w.logDrafted > 0 {
		c.Drafted, c.Accepted = new(w.logDrafted), new(w.logAccepted)
	}

	counter := t.applied != nil && t.applied.Prompt != nil
	var computed, cached float64
	for _, r := range t.records {
		endedUnknown := r.State.Ended() && r.Guessed.Prompt
		guessed := r.Guessed.Cached || endedUnknown
		leftToCounter := guessed && counter
		if r.unlisted || leftToCounter {
			continue
		}
		c.PromptGuessed = c.PromptGuessed || guessed
		computed += rise(&r.counted.computed, r.Computed)
		cached += rise(&r.counted.cached, r.Cached)
	}
	computed, cached = t.prompts.computed.add(w.prompt, computed), t.prompts.cached.add(w.cached, cached)
	if w.countsPrompts || t.log.follows {
		c.Prompt = &computed
	}
	if w.countsCached || t.log.follows {
		c.Cached = &cached
	}
	return c
}

// rise moves a count up to a figure, and returns by how much.
func rise(counted, figure *int64) float64 {
	by := max(0, maybe.Value(figure)-*counted)
	*counted += by
	return float64(by)
}

// countsTokens reports whether the readings have any count of generated tokens.
func (t *Tracker) countsTokens() bool {
	if t.applied == nil {
		return false
	}
	return t.applied.Generated != nil || t.applied.Finished != nil || len(t.slots) > 0
}

// rates is nil for a round with no reading, unless the log stands in for them.
func (t *Tracker) rates(c Counts, now time.Duration) *Rates {
	w := &t.work
	w.unrated += maybe.Value(c.Generated)
	w.unratedGuessed = w.unratedGuessed || w.guessed
	var r Rates
	// A reading that is only late will give this round's tokens in the next.
	late := !w.read && t.watching
	unread := w.span == 0 && !late
	logged := t.log.follows && t.closedAt > 0 && now > t.closedAt
	fromLog := logged && (w.rateUnknown || unread)
	switch {
	case fromLog:
		r.Decode, r.DecodeGuessed = t.rateFromLog(now)
	case w.span > 0:
		tokens := w.unrated
		if w.hasRateOnly {
			tokens = w.rateOnly
		}
		falseZero := tokens <= 0 && w.uncounted
		if t.countsTokens() && !w.rateUnknown && !falseZero {
			r.Decode, r.DecodeGuessed = new(tokens/w.span.Seconds()), w.unratedGuessed || w.rateGuessed
		}
		for _, request := range t.records {
			request.rated = float64(request.counted.generated)
		}
	case w.read:
		w.unrated, w.unratedGuessed = 0, false
		return nil
	default:
		return nil
	}
	w.unrated, w.unratedGuessed = 0, false

	switch {
	case w.steady.seconds > 0:
		r.Stream = w.steady.speed()
	case w.finished.count > 0:
		r.Stream = w.finished.speed()
	case w.cutShort.count > 0:
		r.Stream, r.StreamGuessed = w.cutShort.speed(), true
	case fromLog && t.Running() > 0:
		w.streams = t.Running()
		fallthrough
	default:
		if w.streams > 0 && maybe.Value(r.Decode) > 0 {
			r.Stream, r.StreamGuessed = new(*r.Decode/float64(w.streams)), r.DecodeGuessed
		}
	}
	if w.firstTokens.count > 0 {
		r.FirstTokenMs = new(1000 * w.firstTokens.seconds / w.firstTokens.count)
	}
	return &r
}
