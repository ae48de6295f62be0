package bench

import (
	"strings"

	"llmtop/internal/bench/dataset"
	"llmtop/internal/text"
)

// A text quotes a prompt if they share quoteBytes in a row, or all of a shorter
// prompt that has leastQuote. Less than that is chance.
const quoteBytes, leastQuote = 16, 6

// unquoted cuts each text off where it begins to quote one of the prompts: a
// server repeats requests in its errors and its log, and those are saved.
func unquoted(texts []string, prompts ...dataset.Prompt) []string {
	if len(texts) == 0 {
		return texts
	}
	// pieces has every run of quoteBytes in the texts that is not yet known to be a quote.
	pieces := map[string]bool{}
	for _, text := range texts {
		for i := 0; i+quoteBytes <= len(text); i++ {
			pieces[text[i:i+quoteBytes]] = true
		}
	}
	var quotes []string
	for _, prompt := range prompts {
		for _, m := range prompt {
			if len(m.Content) >= leastQuote && len(m.Content) < quoteBytes {
				quotes = append(quotes, m.Content)
			}
			for i := 0; i+quoteBytes <= len(m.Content); i++ {
				piece := m.Content[i : i+quoteBytes]
				if pieces[piece] {
					quotes = append(quotes, piece)
					delete(pieces, piece)
				}
			}
		}
	}
	cut := make([]string, len(texts))
	for i, raw := range texts {
		end := len(raw)
		for _, quote := range quotes {
			at := strings.Index(raw, quote)
			if at >= 0 {
				end = min(end, at)
			}
		}
		cut[i] = raw
		if end < len(raw) {
			cut[i] = text.Clean(strings.ToValidUTF8(raw[:end], "") + "[a prompt, removed]")
		}
	}
	return cut
}

// WithoutDataset cuts the lines of a log where they quote one of the plan's prompts.
func (p Plan) WithoutDataset(lines []string) []string {
	if p.Load.Dataset == nil {
		return lines
	}
	return unquoted(lines, p.Load.Dataset.Prompts...)
}
