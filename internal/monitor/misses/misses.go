// Package misses finds the prompts that a server computed again although it had held them, and tells why.
//
// It sees counts and never text, so it takes requests for one conversation when they come from one
// caller and each is a little longer than the last. One miss can be a new conversation, so only a
// run of them is reported. It does no I/O and reads no clock: times are the monotonic ones of samples.
package misses

import (
	"slices"
	"time"
)

const (
	// LeastLost is the fewest tokens computed again that make a miss.
	LeastLost = 1024
	// A conversation is forgotten after this long, or once this many others have had a turn since.
	forgetAfter       = 2 * time.Hour
	mostConversations = 6
	// The share of unrelated prompts is taken over this many of the latest long ones.
	recentTurns = 12
	mostSlots   = 1024
)

// Cause is why a prompt was computed again. It is also the code of the request's note.
type Cause string

// The causes of a miss.
const (
	PrefixChanged Cause = "prefix_changed"
	SlotTaken     Cause = "slot_taken"
	Reloaded      Cause = "model_reloaded"
	CannotResume  Cause = "cannot_resume"
	ContextCut    Cause = "context_cut"
)

// Turn is one request.
type Turn struct {
	// Caller is empty where it is not known.
	Caller string
	// Load differs for each time that the model was loaded.
	Load, Slot   int64
	Began, Ended time.Duration
	// Prompt includes Cached. Matched is how much of it the slot held, where the log tells.
	Prompt, Cached, Matched, Generated int64
	// Context is the most that its slot can hold, or zero.
	Context int64
	// CutFrom is the length of a prompt that the server cut to fit, or zero.
	CutFrom int64
	// Shifted is set when the context ran out during its reply.
	Shifted bool
	// NoResume is set when the log says that the model could not go on from the part that matched.
	NoResume bool
	// PromptTokS is the speed at which its prompt was computed, or zero.
	PromptTokS float64
}

// length is that of the prompt as it was sent.
func (t Turn) length() int64 { return max(t.Prompt, t.CutFrom) }

// Server is what is known of how a model's server keeps prompts.
type Server struct {
	// SavedTokens is how many tokens its prompt cache can hold for conversations that lost their slots.
	SavedTokens int64
	// PoolTokens is the context that all slots share, or zero.
	PoolTokens int64
	// DropsMessages is set where it leaves out a chat's oldest messages to make it fit, and logs nothing of it.
	DropsMessages bool
}

// Miss is a turn that computed again what the server had held.
type Miss struct {
	Cause Cause
	// Certain is false where a new conversation with the same system prompt would look the same.
	Certain bool
	// At is the token at which the prompt changes. Where UpTo is set, it changes there or earlier.
	At   int64
	UpTo bool
	// Loss is this turn's.
	Loss
	// Untold is the loss since the last miss that was reported: this turn's, and at first that of the turns before.
	Untold Loss
}

// Loss is what some turns computed again. Seconds is zero where their speed is not known.
type Loss struct {
	Turns   int
	Tokens  int64
	Seconds float64
}

// Plus adds two losses.
func (l Loss) Plus(other Loss) Loss {
	return Loss{l.Turns + other.Turns, l.Tokens + other.Tokens, l.Seconds + other.Seconds}
}

// Finder follows the conversations with one model. The zero value has seen none.
type Finder struct {
	// conversations have the one with the latest turn last.
	conversations []*conversation
	// slots has the conversation that each slot holds, or nil for any other request's tokens.
	slots map[int64]*conversation
	// stored counts the tokens of all requests so far.
	stored int64
	// cold counts the long prompts that were mostly computed: those that missed, or began a conversation.
	cold int64
	// stray says which of the latest long prompts began a conversation, or missed out of turn.
	stray []bool
}

type conversation struct {
	last Turn
	// storedAt is the finder's count after its last turn.
	storedAt int64
	// run counts its latest turns that missed for the same cause.
	run    int
	cause  Cause
	untold Loss
	// Conversations that all miss take turns in a steady order, and unrelated prompts do not. coldAt is Finder.cold after
	// its last turn, gap is how much that had grown since the turn before, and steady counts the turns with the same gap.
	coldAt, gap int64
	steady      int
}

// Peek judges a request that is still under way, and changes nothing.
func (f *Finder) Peek(t Turn, s Server) *Miss {
	c := f.continued(t, s)
	miss := f.judge(c, t, s)
	if miss == nil || !f.convincing(c, miss) {
		return nil
	}
	return miss
}

// Add takes a request that has ended. It returns nil unless that is a miss, and one of a run.
func (f *Finder) Add(t Turn, s Server) *Miss {
	if t.length() < LeastLost {
		f.Occupy(t.Slot, t.Prompt+t.Generated)
		return nil
	}
	c := f.continued(t, s)
	miss := f.judge(c, t, s)
	reported := miss != nil && f.convincing(c, miss)
	outOfTurn := miss != nil && c.run > 0 && !f.inTurn(c)
	stray := c == nil || outOfTurn
	f.stray = append(f.stray[max(0, len(f.stray)+1-recentTurns):], stray)
	switch {
	case c == nil:
		c = &conversation{}
		f.cold++
	case miss != nil:
		f.keepOrder(c)
	}
	c.coldAt = f.cold
	c.count(miss)
	f.remember(c, t)
	if !reported {
		return nil
	}
	miss.Untold, c.untold = c.untold, Loss{}
	return miss
}

// Occupy notes a request that is part of no long conversation, but left its tokens in a slot.
func (f *Finder) Occupy(slot, tokens int64) {
	f.stored += tokens
	delete(f.slots, slot)
}

// inTurn reports whether as many cold prompts have come since its last turn as came before that one.
func (f *Finder) inTurn(c *conversation) bool { return f.cold-c.coldAt == c.gap }

func (f *Finder) keepOrder(c *conversation) {
	if !f.inTurn(c) {
		c.gap, c.steady = f.cold-c.coldAt, 0
	}
	c.steady++
	f.cold++
}

func (c *conversation) count(miss *Miss) {
	if miss == nil || miss.Cause != c.cause {
		c.run, c.cause, c.untold = 0, "", Loss{}
	}
	if miss != nil {
		c.run++
		c.cause, c.untold = miss.Cause, c.untold.Plus(miss.Loss)
	}
}

func (f *Finder) remember(c *conversation, t Turn) {
	f.stored += t.Prompt + t.Generated
	if t.Caller == "" {
		t.Caller = c.last.Caller
	}
	c.last, c.storedAt = t, f.stored
	f.conversations = slices.DeleteFunc(f.conversations, func(other *conversation) bool { return other == c })
	f.conversations = append(f.conversations, c)
	f.conversations = slices.Delete(f.conversations, 0, max(0, len(f.conversations)-mostConversations))
	if f.slots == nil || len(f.slots) > mostSlots {
		f.slots = map[int64]*conversation{}
	}
	f.slots[t.Slot] = c
}
