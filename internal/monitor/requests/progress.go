package requests

import (
	"cmp"
	"math"
	"time"

	"llmtop/internal/maybe"
)

// progress is the latest report of how far a request has come.
type progress struct {
	// share of the prompt was in the slot at that time, where the log says; tokS is the pace of computing it.
	share, tokS float64
	at          time.Duration
	// prompt and reply are from the log's lines about each.
	prompt, reply pace
}

// computed notes how many of a prompt's tokens are done. It moves once a batch, so only its whole time gives a speed.
func (t *Tracker) computed(r *record, tokens int64, at time.Duration) {
	known := r.Computed != nil && tokens <= *r.Computed
	if known || tokens < 0 {
		return
	}
	r.Computed = &tokens
	if tokens == 0 || r.progress.share > 0 {
		return
	}
	r.progress.at = at
	// Both ends of that time are known only to a round.
	took := at - r.Began
	longEnough := took > 5*max(r.Slack, time.Second/2)
	seenFromStart := !r.inherited && !r.Guessed.Times
	if longEnough && seenFromStart && r.latest.tokens == 0 {
		r.progress.tokS, r.Guessed.PromptSpeed = float64(tokens)/took.Seconds(), true
		t.work.underWay.add(float64(tokens), took.Seconds())
	}
}

// progressed takes the line that each batch of a long prompt gets.
func (t *Tracker) progressed(r *record, f fact) {
	if f.Share <= 0 || f.Share > 1 || f.Ms <= 0 || f.Tokens <= 0 {
		return
	}
	r.Computed = new(max(f.Tokens, maybe.Value(r.Computed)))
	r.progress.share, r.progress.tokS, r.progress.at = f.Share, float64(f.Tokens)/f.Ms*1000, f.at
	r.Guessed.PromptSpeed = false
	r.progress.prompt.note(f.Tokens, f.Ms/1000)
	if r.Slack > 0 || r.inherited {
		r.Began = f.at - millis(f.Ms)
	}
	if !f.old {
		t.work.told.add(float64(f.Tokens), f.Ms/1000)
	}
	const rounding = 0.005 // the share has two decimals
	closer := r.Prompt != nil && r.log.promptError < rounding*float64(*r.Prompt)
	if r.promptKnown() || closer {
		return
	}
	length := (r.likelyCached() + float64(f.Tokens)) / f.Share
	r.Prompt, r.Guessed.Prompt, r.log.promptError = new(int64(math.Round(length))), true, length*rounding/f.Share
}

// likelyCached is the server's count of cached tokens, or else what the slot had in common with the prompt.
func (r *record) likelyCached() float64 {
	if r.Cached != nil {
		return float64(*r.Cached)
	}
	return r.Choice.Kept * float64(maybe.Value(r.Choice.Held))
}

// timePrompt takes a finished prompt's own count and time.
func (t *Tracker) timePrompt(r *record, f fact) {
	if f.Tokens < 1 || f.Ms <= 0 {
		return
	}
	// A few tokens take as long as one, and say nothing of a long prompt.
	if f.Tokens >= 32 || t.speeds.prompt == 0 {
		t.speeds.prompt = float64(f.Tokens) / f.Ms * 1000
	}
	r.progress.tokS, r.Guessed.PromptSpeed = float64(f.Tokens)/f.Ms*1000, false
	if !f.old {
		t.work.told.add(float64(f.Tokens), f.Ms/1000)
	}
}

// describe adds to a record the figures that move with time.
func (t *Tracker) describe(r *record, now time.Duration) Record {
	out := r.Record
	out.PromptSpeed = maybe.NonZero(r.progress.tokS)
	tokens := maybe.Value(r.Generated)
	if tokens > 1 && maybe.Value(r.DecodeTime) > 0 {
		if r.log.decodeTimed && !r.log.timed {
			tokens = int64(r.progress.reply.tokens)
		} else if !r.log.timed {
			tokens = r.latest.tokens
		}
		out.DecodeSpeed = maybe.NonZero(float64(max(0, tokens-1)) / r.DecodeTime.Seconds())
	}
	if out.Context == nil && len(t.slots) > 0 {
		out.Context = maybe.NonZero(t.slots[0].Context)
	}
	switch {
	case r.State == Prompt:
		t.describeProgress(r, now, &out)
	case maybe.Value(r.Generated) > 0, r.State == Done:
		out.Progress = new(1.0)
	}
	return out
}

// describeProgress moves a prompt on from its last batch, at the pace that it had.
func (t *Tracker) describeProgress(r *record, now time.Duration, out *Record) {
	if maybe.Value(r.Prompt) == 0 {
		return
	}
	length := float64(*r.Prompt)
	share, since := r.progress.share, r.progress.at
	if share == 0 {
		share, since = (r.likelyCached()+float64(maybe.Value(r.Computed)))/length, max(since, r.Began)
	}
	batches := r.progress.prompt
	// Deeper tokens cost more, and one line cannot show by how much. A tiny model's next batch takes twice the time.
	const likelySlowing = 1.25
	if batches.first == batches.last {
		batches.last.each *= likelySlowing
	}
	if batches.tokens == 0 {
		tokS := cmp.Or(r.progress.tokS, t.speeds.prompt)
		if tokS == 0 {
			out.Progress = new(min(share, 1))
			return
		}
		batches = pace{last: stretch{each: 1 / tokS}}
	}
	elapsed := max(0, now-since)
	done := elapsed.Seconds() * batches.speedAfter(elapsed/2)
	// Once a prompt has run for some seconds each batch is told of, so it cannot be past the next.
	if now-r.Began > logEvery {
		done = min(done, cmp.Or(batches.longest, usualBatch))
	}
	const nearlyDone = 0.99 // only its first token ends a prompt
	share = min(share+done/length, nearlyDone)
	left := (1 - share) * length
	out.Progress = &share
	out.Left = new(seconds(left * batches.eachAt(batches.tokens+done+left/2)))
}
