package openai

import (
	"strings"
	"time"

	"llmtop/internal/engines"
)

// While it loads a model, llama-swap can stream a text of its own as reasoning: a rule, the
// opening words, remarks, "Done!", a rule and a blank line. It also comes through gateways.
// Older versions send a line at a time, and newer ones five characters.
const (
	bannerRule    = "━━━━━"
	bannerOpening = "llama-swap loading model"
	bannerDone    = "Done! ("
)

type bannerState int

const (
	bannerPossible bannerState = iota
	bannerOpen
	// bannerDoneLine lasts from "Done!" to the second rule.
	bannerDoneLine
	bannerClosing
	bannerPast
)

// loadingBanner tells that text from the model's own thinking.
type loadingBanner struct {
	asked, last time.Time
	state       bannerState
	// relayed is set where its chunks have an id, as a gateway gives to all.
	relayed bool
	// tail is the end of the banner so far, as its last words can be split between chunks.
	tail string
}

type reasoningChunk struct {
	ID      string `json:"id"`
	Choices []struct {
		Delta struct {
			Content   string `json:"content"`
			Reasoning string `json:"reasoning_content"`
		} `json:"delta"`
		Finish string `json:"finish_reason"`
	} `json:"choices"`
}

// holds reports whether the stream's next chunk is part of the banner.
func (b *loadingBanner) holds(raw engines.Chunk) bool {
	if b.state == bannerPast {
		return false
	}
	chunk, err := engines.Decode[reasoningChunk](raw)
	if err != nil || len(chunk.Choices) == 0 {
		return false
	}
	choice := chunk.Choices[0]
	if choice.Delta.Content == "" && choice.Delta.Reasoning == "" {
		return false
	}
	text := strings.TrimSpace(choice.Delta.Reasoning)
	answers := choice.Delta.Content != "" || choice.Finish != ""
	// The model's chunks have an id, and llama-swap's own do not.
	signed := b.state != bannerPossible && chunk.ID != "" && !b.relayed
	said := b.tail + choice.Delta.Reasoning
	b.tail = said[max(0, len(said)-len(bannerDone)):]
	opens := text == bannerRule || strings.Contains(text, bannerOpening)
	switch {
	case answers || signed:
		b.state = bannerPast
	case b.state == bannerPossible && opens:
		b.state, b.relayed = bannerOpen, chunk.ID != ""
	case b.state == bannerOpen && strings.Contains(said, bannerDone):
		b.state = bannerDoneLine
	case b.state == bannerDoneLine && strings.Contains(text, bannerRule):
		b.state = bannerClosing
	case b.state == bannerOpen, b.state == bannerDoneLine:
	case b.state == bannerClosing && text == "":
	default:
		b.state = bannerPast
	}
	b.last = time.Now()
	return b.state != bannerPast
}

// milliseconds is how long the load has taken so far.
func (b *loadingBanner) milliseconds() *float64 {
	return new(float64(b.last.Sub(b.asked).Microseconds()) / 1000)
}
