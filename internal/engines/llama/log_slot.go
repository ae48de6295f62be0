package llama

import (
	"math"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// readSlotLine reads a line whose message is "id 0 | task 24 | what happened".
func readSlotLine(text, message string) (engines.LogLine, bool) {
	slot, rest, _ := strings.Cut(message, " | task ")
	task, what, ok := strings.Cut(rest, " |")
	if !ok {
		return engines.LogLine{}, false
	}
	what = strings.TrimLeft(what, " ")
	fact, shown := readSlotFact(what)
	heading := what == ""
	if fact.Kind == "" && !shown && !heading {
		return engines.LogLine{}, false
	}
	fact.Slot, fact.Task = engines.Count(strings.TrimPrefix(slot, "id ")), engines.Count(task)
	read := engines.LogLine{Fact: fact, Heading: heading}
	if shown && onlyFigures(what) {
		read.Text = text
	}
	return read, true
}

// readSlotFact also says whether the line is worth showing. Other lines about a slot can quote its prompt.
func readSlotFact(what string) (fact sample.LogFact, shown bool) {
	begins := func(prefix string) bool { return strings.HasPrefix(what, prefix) }
	count := func(key string) int64 { return int64(figure(what, key)) }
	switch {
	case begins("selected slot by LCP similarity"):
		return sample.LogFact{Kind: sample.LogMatched, Share: figure(what, "sim_best = "), Kept: figure(what, "f_keep = ")}, false
	case begins("selected slot by LRU"):
		return sample.LogFact{Kind: sample.LogUnmatched, Tokens: count("n_tokens = ")}, false
	case begins("processing task"):
		return sample.LogFact{Kind: sample.LogBegan}, true
	case begins("new prompt"):
		length := max(count("task.n_tokens = "), count("n_prompt_tokens = "))
		return sample.LogFact{Kind: sample.LogPrompt, Tokens: length, Limit: count("n_ctx_slot = ")}, true
	case begins("input truncated"):
		return sample.LogFact{Kind: sample.LogPrompt, Tokens: count("n_prompt_tokens = "), Limit: count("n_ctx = ")}, true
	case begins("kv cache rm ["), begins("cached n_tokens = "), begins("n_tokens = ") && strings.Contains(what, "memory_seq_rm ["):
		return sample.LogFact{Kind: sample.LogCached, Tokens: count("rm [")}, false
	case begins("forcing full prompt re-processing"):
		return sample.LogFact{Kind: sample.LogNoResume}, false
	case begins("prompt processing, "):
		ms := math.Round(1000 * figure(what, " t = "))
		return sample.LogFact{Kind: sample.LogProgress, Tokens: count("n_tokens = "), Share: figure(what, "progress = "), Ms: ms}, true
	case begins("n_decoded = "), begins("n_gen = "):
		tokens, speed := count(" = "), figure(what, " tg = ")
		if speed < 0.01 {
			return fact, false
		}
		return sample.LogFact{Kind: sample.LogDecoded, Tokens: tokens, Ms: math.Round(1000 * float64(tokens) / speed)}, true
	case begins("slot context shift"):
		return sample.LogFact{Kind: sample.LogShifted, Tokens: count("n_discard = ")}, true
	case begins("draft acceptance"):
		return sample.LogFact{Kind: sample.LogDrafted, Tokens: count("("), Limit: count("accepted /")}, true
	case begins("stop processing"):
		return sample.LogFact{Kind: sample.LogReleased, Tokens: count(" = "), Status: int(min(count("truncated = "), 1))}, true
	case begins("new slot"), begins("prompt processing progress"), begins("prompt done"), begins("created context checkpoint"):
		return fact, true
	}
	return readTiming(what)
}

// readTiming reads "eval time = 427.16 ms / 20 tokens (...)", for the prompt or the reply.
func readTiming(text string) (sample.LogFact, bool) {
	kind := sample.LogDecodeTimed
	if rest, ok := strings.CutPrefix(text, "prompt "); ok {
		kind, text = sample.LogPromptTimed, rest
	}
	if !strings.HasPrefix(text, "eval time = ") || !onlyFigures(text) {
		return sample.LogFact{}, false
	}
	return sample.LogFact{Kind: kind, Ms: figure(text, " = "), Tokens: int64(figure(text, " ms /"))}, true
}

// figure is the number after the first key in a text, or zero.
func figure(text, key string) float64 {
	_, rest, _ := strings.Cut(text, key)
	rest = strings.TrimLeft(rest, " ")
	after := strings.TrimLeft(rest, "0123456789.")
	return engines.Decimal(rest[:len(rest)-len(after)])
}

// onlyFigures is false for text with quotes or other signs that a line of names and numbers lacks.
func onlyFigures(text string) bool {
	for i := range len(text) {
		c := text[i]
		word := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
		if !word && strings.IndexByte(" _,.:=/()-", c) < 0 {
			return false
		}
	}
	return true
}
