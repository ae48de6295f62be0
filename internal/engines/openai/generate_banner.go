package openai

import (
	"strings"
	"time"

	"llmtop/internal/engines"
)

// While it loads a model, llama-swap can stream a text of its own as reasoning: a rule, the
// opening words, remarks, "Done!", a rule and a blank line. It also comes through gateways.
const (
	bannerRule    = "━━━━━"
	bannerOpening = "llama-swap loading model"
	bannerDone    = "Done! ("
)

type bannerState int

const (
	bannerPossible bannerState = iota
	bannerOpen
	bannerClosing
	bannerPast
)

// loadingBanner tells that text from the model's own thinking.
type loadingBanner struct {
	asked, last time.Time
	state       bannerState
	// relayed is set where its chunks have an id, as a gateway gives to all.
	relayed bool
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
	switch {
	case answers || signed:
		b.state = bannerPast
	case b.state == bannerPossible && (text == bannerRule || strings.Contains(text, bannerOpening)):
		b.state, b.relayed = bannerOpen, chunk.ID != ""
	case b.state == bannerOpen && strings.Contains(text, bannerDone):
		b.state = bannerClosing
	case b.state == bannerOpen:
	case b.state == bannerClosing && (text == bannerRule || text == ""):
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
