// Package requests keeps one record for each request to a model, from whatever
// evidence there is: slots, counters, task ids and the log. Rates and totals come
// from those records, and from the counts that no record explains. It does no
// I/O and reads no clock: times are the monotonic ones of samples.
package requests

import "time"

// State is where a request is in its life.
type State string

// The states of a request, in order.
const (
	Queued    State = "queued"
	Prompt    State = "prompt"
	Decode    State = "decode"
	Done      State = "done"
	Cancelled State = "cancelled"
	Failed    State = "failed"
)

// Ended reports whether a request in this state is over.
func (s State) Ended() bool { return s == Done || s == Cancelled || s == Failed }

// Record is what is known of one request. A nil figure is unknown.
type Record struct {
	// Number tells a tracker's records apart, and grows with each.
	Number int64
	// Slot and Task are negative where the server shows none.
	Slot, Task int64
	State      State

	// Began is when it took its slot, to within Slack either way. Ended is set once it has.
	Began, Slack, Ended time.Duration
	// Waited is its time before Began, where the server tells.
	Waited *time.Duration
	// PromptTime is from Began to its first token, and DecodeTime from then to its last so far.
	PromptTime, DecodeTime *time.Duration

	// Prompt includes Cached. Computed is how many of the others are done.
	Prompt, Cached, Computed, Generated *int64
	// Held is all that its slot holds, of at most Context.
	Held, Context *int64
	// Progress is the share of the prompt that is done, and Left the time that the rest will take.
	Progress *float64
	Left     *time.Duration
	// PromptSpeed and DecodeSpeed are in tokens a second.
	PromptSpeed, DecodeSpeed *float64
	// Guessed says which of these figures are estimates.
	Guessed Guesses

	// Choice is why the server gave it this slot.
	Choice Choice
	// NoResume is set when the model could not go on from the part that matched.
	NoResume bool
	// CutFrom is the length of a prompt that was cut to fit, or zero.
	CutFrom int64
	// Truncated is set when the context ran out, and Refused when the prompt did not fit at all.
	Truncated, Refused bool
}

// Guesses marks the figures of a record that are estimates.
type Guesses struct{ Prompt, Cached, Generated, Times, PromptSpeed bool }

// Choice is what the log tells of the slot that a request was given.
type Choice struct {
	// Told is false where the log says nothing of it.
	Told bool
	// Matched is the share of the new prompt that the slot held, and Kept the
	// share of the slot that this was. Both are zero where no slot matched well.
	Matched, Kept float64
	// Held is the tokens that the slot had before.
	Held *int64
}
