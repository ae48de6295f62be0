package monitor

import (
	"fmt"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/misses"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// This file writes the notes and events for cache misses, and for prompts that did not fit.

func (s *server) raiseMiss(miss *misses.Miss, model string) {
	key := foldKey{kind: CacheMiss, model: model, cause: string(miss.Cause)}
	f := s.foldOf(key)
	f.loss = f.loss.Plus(miss.Untold)
	cost := fmt.Sprintf("%d tokens in %d requests", f.loss.Tokens, f.loss.Turns)
	if f.loss.Seconds > 0 {
		cost += ", " + format.Millis(1000*f.loss.Seconds) + " lost"
	}
	e := Event{
		Confidence:  Likely,
		Summary:     fmt.Sprintf("computed a prompt again because %s: %s", missReason(miss), cost),
		Evidence:    []string{fmt.Sprintf("The last of them computed %d tokens that the server had held.", miss.Tokens)},
		AdviceSteps: s.missFixes(miss.Cause),
		Miss: &Miss{
			Cause: miss.Cause, Tokens: f.loss.Tokens, Seconds: maybe.NonZero(maybe.Value(ratio(f.loss.Seconds, 1))),
		},
	}
	if miss.Cause == misses.PrefixChanged && !miss.UpTo {
		e.Miss.AtToken = new(miss.At)
	}
	if miss.Certain {
		e.Confidence = Certain
	} else {
		e.Evidence = append(e.Evidence, "Each was about as long as the one before, or a little longer. New conversations with one system prompt can look the same.")
	}
	s.raiseFolded(key, miss.Untold.Turns, e)
}

// Miss is what a cache_miss event stands for, over all its repeats.
type Miss struct {
	Cause misses.Cause `json:"cause"`
	// AtToken is about where the last prompt changed, if that is the cause and it is known.
	AtToken *int64   `json:"at_token"`
	Tokens  int64    `json:"tokens"`
	Seconds *float64 `json:"seconds"`
}

func missNote(miss *misses.Miss) string {
	likely := ", likely"
	if miss.Certain {
		likely = ""
	}
	return fmt.Sprintf("%d tokens are computed again%s because %s.", miss.Tokens, likely, missReason(miss))
}

func missReason(miss *misses.Miss) string {
	switch miss.Cause {
	case misses.SlotTaken:
		return "another conversation took the slot"
	case misses.Reloaded:
		return "the model was reloaded"
	case misses.CannotResume:
		return "the model cannot resume where the prompt matches"
	case misses.ContextCut:
		return "the context was cut"
	}
	if miss.UpTo {
		return fmt.Sprintf("the start of the prompt changes, within its first %d tokens", miss.At)
	}
	return fmt.Sprintf("the start of the prompt changes, at about token %d", miss.At)
}

func (s *server) missFixes(cause misses.Cause) []string {
	switch cause {
	case misses.SlotTaken:
		return s.habits().SlotTaken
	case misses.Reloaded:
		return s.habits().Reloaded
	case misses.CannotResume:
		return s.habits().CannotResume
	case misses.ContextCut:
		return s.contextFixes()
	}
	return []string{"Have the client keep the start of its prompt the same: move a time, an id or a list that changes to the end."}
}

func (s *server) contextFixes() []string {
	return []string{s.habits().RaiseContext, "Or have the client shorten the conversation."}
}

// judgeFit tells of a request that did not fit its context.
func (s *server) judgeFit(r *requests.Record, out *Request) {
	context := "the context"
	if r.Context != nil {
		context = fmt.Sprintf("a context of %d", *r.Context)
	}
	key := foldKey{kind: Truncated, model: maybe.Value(out.Model)}
	code := NoteTruncated
	var what string
	switch {
	case r.Refused && r.Prompt != nil:
		key.kind, code = Refused, NoteRefused
		what = fmt.Sprintf("refused a prompt of %d tokens, too long for %s", *r.Prompt, context)
	case r.Refused:
		key.kind, code = Refused, NoteRefused
		what = "refused a prompt that was too long for " + context
	case r.CutFrom > 0 && r.Prompt != nil:
		key.cause = "prompt"
		what = fmt.Sprintf("cut a prompt of %d tokens to %d, to fit %s", r.CutFrom, *r.Prompt, context)
	case r.Truncated:
		key.cause = "reply"
		what = fmt.Sprintf("filled %s during a reply, and cut the reply or dropped earlier tokens", context)
	default:
		return
	}
	out.Notes = append(out.Notes, sample.Note{Code: code, Message: "The server " + what + "."})
	if r.State.Ended() {
		s.raiseFolded(key, 1, Event{Summary: what, AdviceSteps: s.contextFixes()})
	}
}
