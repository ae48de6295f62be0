package bench

import (
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

const (
	// together is the gap under which two pieces came in one burst. No model writes tokens so fast.
	together = 100 * time.Microsecond
	// leastBursts is the fewest that give a speed. Two can be one, split by a pause of the client.
	leastBursts = 4
	// A reply was held back and then let go if it came at over flushTokS, within flushShare of the request's time.
	flushTokS  = 1000
	flushShare = 0.1
)

// arrivals are the times of a reply's pieces, from when it was asked for.
type arrivals struct {
	pieces      int
	first, last time.Duration
	// bursts counts the runs of pieces that came together. The first had inFirst pieces.
	bursts, inFirst int
}

func (a *arrivals) add(at time.Duration) {
	a.pieces++
	if a.pieces == 1 {
		a.first = at
	}
	if a.pieces == 1 || at-a.last >= together {
		a.bursts++
	}
	if a.bursts == 1 {
		a.inFirst++
	}
	a.last = at
}

// speed is that of a reply of so many tokens by the client's clock; nil where that cannot time it.
func (a arrivals) speed(tokens int64) *float64 {
	inFewBursts := a.bursts <= a.pieces/2 && a.bursts < leastBursts
	if a.bursts < 2 || inFewBursts {
		return nil
	}
	// All that came with the first piece was written before the clock began.
	timed := float64(tokens - 1)
	if a.inFirst > 1 {
		timed = float64(tokens) * float64(a.pieces-a.inFirst) / float64(a.pieces)
	}
	return summary.Ratio(timed, (a.last - a.first).Seconds())
}

// flushed reports whether a speed is that of a proxy's buffer being emptied.
func (a arrivals) flushed(speed float64) bool {
	tooFast := speed > float64(time.Second/together)
	atTheEnd := speed > flushTokS && float64(a.last-a.first) < flushShare*float64(a.last)
	return tooFast || atTheEnd
}

// account puts the client's clock and the server's counts together.
func account(started time.Time, total time.Duration, seen arrivals, reply engines.Reply) record.Request {
	r := record.Request{
		Started: started.UTC().Truncate(time.Millisecond), TotalMs: milliseconds(total), LoadMs: Positive(reply.LoadMs),
		PromptTokens: Counted(reply.PromptTokens), CachedTokens: Counted(reply.CachedTokens), GenTokens: Counted(reply.GenTokens),
		Server: record.Timings{PromptMs: Positive(reply.PromptMs), DecodeMs: Positive(reply.DecodeMs)},
		Finish: Text(reply.Finish),
	}
	if seen.pieces > 0 {
		r.TTFTMs = milliseconds(seen.first)
	}
	tokens := maybe.Value(r.GenTokens)
	if tokens > 1 {
		if r.Server.DecodeMs != nil {
			r.Server.DecodeTokS = Positive(reply.DecodeTokS)
		}
		// The token that ends a reply is counted, but has no text.
		if reply.Finish == "stop" && tokens > int64(seen.pieces) {
			seen.last = max(seen.last, reply.Ended.Sub(started))
		}
		r.DecodeTokS, r.Buffered = decodeSpeed(seen, tokens, r.Server.DecodeTokS)
		r.TPOTMs = summary.Ratio(1000, maybe.Value(r.DecodeTokS))
	}
	// The wait for a first token includes the queue, so it stands in only where the server times nothing.
	promptMs := r.Server.PromptMs
	untimed := reply.PromptMs == nil && reply.DecodeMs == nil && reply.LoadMs == nil
	if untimed && !r.Buffered {
		promptMs = r.TTFTMs
	}
	computed := maybe.Value(r.PromptTokens) - maybe.Value(r.CachedTokens)
	r.PromptTokS = summary.Ratio(1000*float64(computed), maybe.Value(promptMs))
	return r
}

// decodeSpeed is the client's figure where the client could time the reply, and else the server's own, or nil.
func decodeSpeed(seen arrivals, tokens int64, servers *float64) (speed *float64, buffered bool) {
	speed = seen.speed(tokens)
	switch {
	case speed == nil:
		return servers, seen.pieces > 0
	case servers != nil && *speed > *servers*summary.Gain:
		// Tokens cannot arrive faster than they were written, unless the first were held up.
		return servers, true
	case servers == nil && seen.flushed(*speed):
		return nil, true
	}
	return speed, false
}

func milliseconds(d time.Duration) *float64 { return Positive(new(float64(d.Microseconds()) / 1000)) }

// Positive drops a duration or a rate that is zero, or that no clock could give.
func Positive(n *float64) *float64 {
	if n == nil || *n < 1e-3 || *n > 1e12 {
		return nil
	}
	return n
}

// Counted drops a count that no server could mean.
func Counted(n *int64) *int64 {
	if n == nil || *n < 0 || *n > 1<<32 {
		return nil
	}
	return n
}
