package bench

import (
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// doubts are the ways in which a step was not what was asked for.
func doubts(step record.Step) []sample.Note {
	var notes []sample.Note
	sum := step.Summary
	good := summary.Succeeded(step.Requests)
	cached := maybe.Value(sum.CachedTokens)
	// Every prompt begins with the same start token.
	if cached > int64(len(good)) && step.Turn == 0 {
		notes = append(notes, note(record.NoteCachedTokens,
			"%d of %d prompt tokens came from the server's cache; prompt speed leaves them out", cached, maybe.Value(sum.PromptTokens)))
	}
	buffered := slices.DeleteFunc(slices.Clone(good), func(r record.Request) bool { return !r.Buffered })
	if len(buffered) > 0 {
		speed := "the server's own"
		if buffered[0].DecodeTokS == nil {
			speed = "unknown"
		}
		notes = append(notes, note(record.NoteBursts,
			"%d of %d replies arrived in bursts, as they do behind a proxy that buffers or on a busy machine, so their speed is %s and their first token was late",
			len(buffered), len(good), speed))
	}
	// A conversation's prompts also hold its replies.
	if step.PromptTokens == nil || step.Turn > 0 {
		return notes
	}
	lengths := summary.Values(good, func(r record.Request) *int64 { return r.PromptTokens })
	i := slices.IndexFunc(lengths, func(n int64) bool { return distance(n, *step.PromptTokens)*50 > *step.PromptTokens })
	if i >= 0 {
		notes = append(notes, note(record.NotePromptLength, "the server counted %d prompt tokens where %d were meant", lengths[i], *step.PromptTokens))
	}
	replies := summary.Values(good, func(r record.Request) *int64 { return r.GenTokens })
	short := slices.DeleteFunc(replies, func(n int64) bool { return n >= step.GenTokens })
	if len(short) > 0 {
		notes = append(notes, note(record.NoteShortReplies, "%d of %d replies stopped before %d tokens", len(short), len(good), step.GenTokens))
	}
	return notes
}

// noteUnknowns lists what a step shows that its server cannot tell.
func (s *subject) noteUnknowns(step record.Step) {
	good := summary.Succeeded(step.Requests)
	if len(good) == 0 {
		return
	}
	id := s.name.ServerID
	if step.Summary.GenTokens == nil {
		s.out.Limit(record.NoteNoUsage, "%s does not count tokens in its streams, so speeds are unknown", id)
	}
	if step.Summary.CachedTokens == nil {
		s.out.Limit(record.NoteNoCachedTokens, "%s does not say how much of a prompt came from its cache", id)
	}
	if !slices.ContainsFunc(good, func(r record.Request) bool { return r.Server != record.Timings{} }) {
		s.out.Limit(record.NoteNoTimings, "%s gives no timings of its own, so prompt speed is over the wait for the first token, queue included", id)
	}
	if step.Summary.PeakMemoryBytes == nil {
		s.out.Limit(record.NoteNoMemory, "the memory and CPU of %s are out of sight: sweep it on its own machine, or through ssh://", id)
	} else if step.Summary.CeilingTokS == nil {
		s.out.Limit(sample.NoteNoCeiling, "the ceiling of %s is unknown: `llmtop bandwidth` on its machine measures what it needs", id)
	}
}

// noteUnseen names the series that a server did not give.
func (s *subject) noteUnseen(series []record.Point) {
	var unseen []string
	if len(summary.Values(series, func(p record.Point) *float64 { return p.KVUsed })) == 0 {
		unseen = append(unseen, "KV cache use")
	}
	if len(summary.Values(series, func(p record.Point) *int64 { return p.SlotsBusy })) == 0 {
		unseen = append(unseen, "requests in progress")
	}
	if len(summary.Values(series, func(p record.Point) *int64 { return p.Queued })) == 0 {
		unseen = append(unseen, "queue")
	}
	// A shorter load can fall between two readings.
	if len(series) > 2 && len(unseen) > 0 {
		s.out.Limit(record.NoteNoSeries, "%s did not show its %s: `llmtop doctor` says what it can show", s.name.ServerID, strings.Join(unseen, " or "))
	}
}
