package misses

import "time"

const (
	// A turn's start and the end of the one before are each known to about this.
	timeError = 2 * time.Second
	// Any two prompts share this many tokens: the one that marks their start, and one by chance.
	alwaysShared = 2
	// A chat template's opening is shorter than this, so prompts that share more have the same words.
	sameOpening = 16
	// A turn adds at least the last reply and a message, and this is short for those.
	leastGrowth, usualReply = 8, 32
	// A date or an id that changes can make a prompt this many tokens shorter.
	lengthJitter = 16
	// A chat whose oldest messages are dropped stays above this share of the context.
	nearlyFull = 0.8
	// llama-server picks a slot that holds a tenth of the prompt, and restores a saved one if it keeps a quarter.
	slotMatch, savedMatch = 10, 4
)

// continued is the conversation that a turn goes on with, or nil for one that is plainly new.
func (f *Finder) continued(t Turn, s Server) *conversation {
	inSlot := f.slots[t.Slot]
	if inSlot != nil && unresumed(t) >= LeastLost {
		return inSlot
	}
	var best *conversation
	for _, c := range f.conversations {
		if !c.canGoOnWith(t, s) {
			continue
		}
		if best == nil || c.distanceTo(t) <= best.distanceTo(t) {
			best = c
		}
	}
	return best
}

// unresumed is how many tokens matched the slot's, and were computed all the same.
func unresumed(t Turn) int64 { return t.Matched - t.Cached }

func (c *conversation) canGoOnWith(t Turn, s Server) bool {
	last := c.last
	otherCaller := last.Caller != "" && t.Caller != "" && last.Caller != t.Caller
	follows := t.Began > last.Ended-timeError && t.Began-last.Ended < forgetAfter
	if otherCaller || !follows {
		return false
	}
	if c.wasReused(t) || c.wasTrimmed(t, s) {
		return true
	}
	least := max(leastGrowth, min(last.Generated, usualReply))
	most := last.Generated + max(last.length()/4, LeastLost/2)
	if t.Cached >= sameOpening {
		least, most = -lengthJitter, last.Generated+max(last.length()/2, LeastLost)
	}
	growth := t.length() - last.length()
	return growth >= least && growth <= most
}

// wasReused reports whether the turn found just this conversation in the cache.
func (c *conversation) wasReused(t Turn) bool {
	return t.Cached >= c.last.Prompt-lengthJitter && t.Cached <= c.last.Prompt+c.last.Generated
}

// wasTrimmed reports whether the turn's start can have been dropped to make it fit. Its length then tells nothing.
func (c *conversation) wasTrimmed(t Turn, s Server) bool {
	full := func(t Turn) bool { return t.Context > 0 && float64(t.Prompt) >= nearlyFull*float64(t.Context) }
	return s.DropsMessages && full(c.last) && full(t) && t.Cached > alwaysShared && t.Load == c.last.Load
}

func (c *conversation) distanceTo(t Turn) int64 {
	if c.wasReused(t) {
		return -c.last.Prompt
	}
	growth := t.length() - c.last.length()
	return max(growth, -growth)
}

// judge is nil unless the turn computed much of its conversation again.
func (f *Finder) judge(c *conversation, t Turn, s Server) *Miss {
	if c == nil {
		return nil
	}
	miss := &Miss{Loss: Loss{Turns: 1, Tokens: min(c.last.Prompt, t.Prompt) - t.Cached}}
	// A conversation that grew by its reply, and was missing before it came near the limit, was not trimmed.
	stillGrows := c.cause == PrefixChanged && t.Prompt > c.last.Prompt+c.last.Generated
	switch {
	case t.Load != c.last.Load:
		miss.Cause = Reloaded
	case unresumed(t) >= LeastLost:
		miss.Cause, miss.Certain, miss.Tokens = CannotResume, true, unresumed(t)
	case t.CutFrom > 0, c.last.Shifted, c.wasTrimmed(t, s) && !stillGrows:
		miss.Cause = ContextCut
	case f.wasThrownOut(c, t, s):
		miss.Cause = SlotTaken
	case t.NoResume && t.Matched == 0:
		miss.Cause = CannotResume
	default:
		miss.Cause = PrefixChanged
		f.placeChange(miss, c, t)
	}
	if miss.Tokens < LeastLost {
		return nil
	}
	if t.PromptTokS > 0 {
		miss.Seconds = float64(miss.Tokens) / t.PromptTokS
	}
	return miss
}

// wasThrownOut reports whether other requests have taken the conversation's place, with no copy kept.
func (f *Finder) wasThrownOut(c *conversation, t Turn, s Server) bool {
	needed := c.last.Prompt + c.last.Generated + f.stored - c.storedAt
	poolOverflowed := s.PoolTokens > 0 && needed > s.PoolTokens && f.stored > c.storedAt
	pushedOut := poolOverflowed && t.Cached <= alwaysShared
	displaced := f.slots[c.last.Slot] != c || pushedOut
	return displaced && needed > s.SavedTokens
}

// placeChange finds the token at which the prompt changes. The cached tokens give it, unless the
// match was so short that the server looked no further and took a slot with other tokens or none.
func (f *Finder) placeChange(miss *Miss, c *conversation, t Turn) {
	miss.At = max(t.Cached, t.Matched)
	switch {
	case f.slots[t.Slot] == c:
		// New conversations would all part from the system prompt at the same token.
		miss.Certain = c.cause == PrefixChanged && c.last.Cached >= sameOpening && t.Cached > c.last.Cached+4*sameOpening
	case f.stored == c.storedAt && miss.At < t.Prompt/slotMatch:
		miss.At, miss.UpTo = t.Prompt/slotMatch, true
	case miss.At < c.last.Prompt/savedMatch:
		miss.At, miss.UpTo = c.last.Prompt/savedMatch, true
	}
}

// convincing reports whether a miss makes its conversation's run too long for chance.
func (f *Finder) convincing(c *conversation, miss *Miss) bool {
	const (
		twice = 2
		// Prompts with nothing in common are new ones, unless they keep growing as a conversation does.
		withNothingShared = 4
		// Among more unrelated prompts than this, some fall into a growing order by chance, though seldom for long.
		fewStrays, amongStrays = 3, 6
	)
	run := 1
	if c.cause == miss.Cause {
		run += c.run
	}
	strays := 0
	for _, stray := range f.stray {
		if stray {
			strays++
		}
	}
	switch {
	case miss.Certain:
	case strays > fewStrays:
		return f.inTurn(c) && min(run, c.steady+1) >= amongStrays
	case miss.Cause == PrefixChanged && miss.At <= alwaysShared:
		return run >= withNothingShared
	}
	return run >= twice
}
