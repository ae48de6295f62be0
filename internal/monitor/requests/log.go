package requests

import (
	"math"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// fact is a line of the log, which was written between two times.
type fact struct {
	sample.LogFact
	earliest, at time.Duration
	// old is set for a line from before watching began.
	old bool
	// lineNumber is its position in the log.
	lineNumber int64
	// withdrawn is set for the answer to a request that never had a slot, as its caller left.
	withdrawn bool
}

// logState is what a tracker has from the log.
type logState struct {
	// follows is set while the log tells of every request.
	follows bool
	// reloaded is set from a load that the log told of until the next reading.
	reloaded bool
	// last has each slot's last request.
	last  map[int64]*record
	clock stepClock
	// newest is the last request to begin.
	newest *record
	// The readings have counted the tokens of the tasks after unloggedFrom, up to unloggedTo, while the log was silent.
	unloggedFrom, unloggedTo int64
}

// noteReading takes the newest task of a reading whose tokens have been counted.
func (l *logState) noteReading(task int64, first bool) {
	switch {
	case first:
		l.unloggedFrom, l.unloggedTo = task, task
	case l.follows:
	case l.newest != nil && l.newest.Task > l.unloggedTo:
		l.unloggedFrom, l.unloggedTo = l.newest.Task, task
	default:
		l.unloggedTo = task
	}
}

// inLog is what the log told of a request.
type inLog struct {
	// These say which lines came. timed is for the reply's timing, which a cancelled request lacks.
	began, timed, released, cancelled, decodeTimed, answered bool
	// served is set once its caller is known to have had the whole reply.
	served bool
	// counted is set once a cancelled request's tokens are known for certain.
	counted bool
	// settled is set once the step clock has given them.
	settled bool
	// shifted is how many of its tokens were thrown out to make room.
	shifted int64
	// previous is the request that had its slot before.
	previous *record
	// firstStep is the step clock's count at its start.
	firstStep *float64
	// promptError is how many tokens a guessed prompt length can be off.
	promptError float64
	// lineNumber is that of its last line.
	lineNumber int64
}

// begin takes the line that gives a request its slot, and the one that told why it was that slot.
func (t *Tracker) begin(f fact, choice *fact) {
	r := t.find(f.Task)
	if r == nil || r.log.began {
		r = t.open(f.Slot, f.Task, f.earliest, f.at)
		r.late = f.Task > t.log.unloggedFrom && f.Task <= t.log.unloggedTo
	} else if f.earliest == f.at {
		r.Began, r.Slack = f.at, 0
	}
	if t.log.last == nil || len(t.log.last) > maxSlots {
		t.log.last = map[int64]*record{}
	}
	before := t.log.last[f.Slot]
	if before != nil {
		before.log.previous = nil // so that no chain of records outlives its use
		if !before.State.Ended() {
			// The line of its end was lost.
			before.Guessed.Generated, before.unlisted = true, before.inherited
			before.end(Done, f.at)
		}
	}
	r.inherited = f.old
	r.log.began, r.log.previous = true, before
	t.log.last[f.Slot], t.log.newest, t.log.follows = r, r, true
	t.work.worked = t.work.worked || !f.old
	if choice != nil {
		r.choose(*choice)
	}
	t.clockBegan(r, f)
}

const maxSlots = 1024

// choose notes why a request got its slot. The two shares give the prompt's length, which newer builds do not log.
func (r *record) choose(f fact) {
	r.Choice = Choice{Told: true}
	last := r.log.previous
	if last != nil && last.log.released {
		r.Choice.Held = last.Held
	}
	if f.Kind == sample.LogUnmatched {
		if f.Tokens > 0 {
			r.Choice.Held = &f.Tokens
		}
		return
	}
	r.Choice.Matched, r.Choice.Kept = f.Share, f.Kept
	held := float64(maybe.Value(r.Choice.Held))
	common := math.Round(f.Kept * held)
	if common < 1 || f.Share <= 0 {
		return
	}
	const rounding = 0.0005 // the shares have three decimals
	length := common / f.Share
	margin := length * rounding / f.Share
	if held*rounding >= 0.5 {
		margin += held * rounding / f.Share
	}
	if margin < 0.05*length {
		r.Prompt, r.Guessed.Prompt, r.log.promptError = new(int64(math.Round(length))), margin >= 0.5, margin
	}
}

// applyLine takes a line about a request that has begun.
func (t *Tracker) applyLine(r *record, f fact) {
	r.log.lineNumber = f.lineNumber
	t.work.worked = t.work.worked || !f.old
	switch f.Kind {
	case sample.LogPrompt:
		if r.Context != nil && r.promptKnown() && f.Tokens < *r.Prompt {
			r.CutFrom = *r.Prompt
		}
		r.Prompt, r.Guessed.Prompt, r.Context = &f.Tokens, false, maybe.NonZero(f.Limit)
	case sample.LogCached:
		if r.Cached == nil {
			r.Cached = &f.Tokens
		}
		t.computed(r, f.Tokens-*r.Cached, f.at)
	case sample.LogNoResume:
		r.NoResume = true
	case sample.LogProgress:
		t.progressed(r, f)
	case sample.LogDecoded:
		t.decoded(r, f)
	case sample.LogShifted:
		r.log.shifted += f.Tokens
		r.Truncated = true
	case sample.LogPromptTimed:
		r.Computed, r.PromptTime = &f.Tokens, new(millis(f.Ms))
		t.timePrompt(r, f)
	case sample.LogDecodeTimed:
		t.timed(r, f)
	case sample.LogDrafted:
		if !f.old {
			t.work.logDrafted += float64(f.Limit)
			t.work.logAccepted += float64(f.Tokens)
		}
	case sample.LogRefused:
		r.Refused, r.Prompt, r.Guessed.Prompt = true, maybe.NonZero(f.Tokens), false
		r.Context = maybe.NonZero(f.Limit)
		r.end(Failed, f.at)
	case sample.LogFailed:
		r.end(Failed, f.at)
	case sample.LogCancelled:
		r.log.cancelled = !r.log.released
	case sample.LogReleased:
		t.released(r, f)
	}
}

// decoded takes the line that a long reply gets every three seconds.
func (t *Tracker) decoded(r *record, f fact) {
	if f.Tokens < 1 {
		return
	}
	r.DecodeTime, r.log.decodeTimed = new(millis(f.Ms)), true
	r.progress.reply.note(f.Tokens, f.Ms/1000)
	first := f.at - *r.DecodeTime - r.Began
	if first > 4*r.Slack && r.PromptTime == nil && !r.inherited {
		r.PromptTime, r.Guessed.Times = &first, true
	}
	if f.at < r.latest.at || f.Tokens < r.counted.generated {
		return
	}
	r.latest.tokens, r.latest.at = f.Tokens, f.at
	r.inherited = r.inherited || f.old
	t.generated(r, f.Tokens)
	r.inherited = f.old // the first reading will know better
	t.clockReached(r, f.Tokens, f)
}

// timed takes a finished reply's own count and time.
func (t *Tracker) timed(r *record, f fact) {
	r.log.timed, r.DecodeTime = true, new(millis(f.Ms))
	r.Guessed.Generated, r.Guessed.Times = false, false
	// For a request from before watching began that no reading counted, it is not known how many tokens came since.
	neverCounted := r.inherited && r.counted.generated == 0 && t.latest != nil
	r.inherited = f.old || neverCounted
	t.generated(r, f.Tokens)
	// The first token comes with the prompt, before this time starts.
	if f.Tokens > 1 && f.Ms > 0 {
		t.speeds.step = f.Ms / 1000 / float64(f.Tokens-1)
		if !f.old {
			t.work.finished.add(float64(f.Tokens-1), f.Ms/1000)
		}
	}
	t.clockReached(r, f.Tokens, f)
	if r.log.released && r.State != Failed { // older builds log the timings last
		r.State = Done
	}
}

func (t *Tracker) released(r *record, f fact) {
	r.log.released, r.Held = true, &f.Tokens
	r.Truncated = r.Truncated || f.Status == 1
	r.unlisted = r.unlisted || f.old
	switch {
	case r.State == Failed:
	case r.log.cancelled && !r.log.timed:
		r.end(Cancelled, f.at)
	default:
		r.end(Done, f.at)
	}
	t.clockReleased(r, f)
}

// conclude works out the rest of a request that the log saw end, once the round's evidence is all in.
func (t *Tracker) conclude(r *record) {
	if r.Refused {
		r.Held, r.Cached, r.Computed = nil, nil, nil
		t.generated(r, 0)
		return
	}
	held := maybe.Value(r.Held) + r.log.shifted
	onlyPrompt := !t.generates || r.Prompt == nil || *r.Prompt == held
	switch {
	case r.log.timed, r.log.counted:
	case r.State == Done && onlyPrompt:
		// It ended well with no reply to time: an embedding or a ranking.
		t.generated(r, 0)
		r.Prompt, r.Guessed.Prompt = &held, false
		r.PromptTime = nil
		if r.Slack == 0 && r.Ended > r.Began && !r.unlisted {
			t.work.embedded.add(float64(held-maybe.Value(r.Cached)), (r.Ended - r.Began).Seconds())
		}
	default:
		t.countCutShort(r, held)
	}
	tokens := maybe.Value(r.Generated)
	heldTellsPrompt := r.log.timed || !r.promptKnown()
	if tokens > 0 && heldTellsPrompt {
		r.Prompt, r.Guessed.Prompt = new(max(0, held-tokens+1)), r.Guessed.Generated
	}
	r.splitPrompt(held)
	t.timeCutShort(r)

	// Where the log has no times of its own, the request's durations tell when it began.
	if r.Slack > 0 && r.log.timed && r.PromptTime != nil && r.Waited == nil {
		r.Began = r.Ended - *r.PromptTime - *r.DecodeTime
	}
}

// splitPrompt splits an ended request's prompt into cached and computed tokens.
func (r *record) splitPrompt(held int64) {
	if r.Prompt == nil {
		return
	}
	if r.log.timed && r.Computed != nil {
		r.Prompt = new(max(*r.Prompt, *r.Computed))
		r.Cached = new(*r.Prompt - *r.Computed)
		return
	}
	if r.Cached == nil {
		// Only a reply's timing line gives the cached tokens. The share that matched the slot is the next best figure.
		common := math.Round(r.Choice.Kept * float64(maybe.Value(r.Choice.Held)))
		if r.State == Done {
			common = 0 // an embedding is computed whole
		}
		r.Cached, r.Guessed.Cached = new(max(0, min(int64(common), *r.Prompt-1))), r.State != Done
	}
	r.Computed = new(max(0, min(*r.Prompt, held)-*r.Cached))
}
