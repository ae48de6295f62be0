package openai

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"llmtop/internal/engines"
)

func TestLlamaSwapsLoadingTextEndsWhereTheModelsThinkingBegins(t *testing.T) {
	byLine := []string{"━━━━━\n", "llama-swap loading model: a\n", "Counting", ".", "\nDone! (0.15s)\n", "━━━━━\n", " \n"}
	byFive := []string{"━━━━━", "\n", "llama", "-swap", " load", "ing m", "odel:", " a", "\n", ".", "\n", "Done!", " (0.1", "5s)", "\n", "━━━━━", "\n", " ", "\n"}
	thinking := []string{"Let", " me", " see"}
	for name, c := range map[string]struct {
		banner []string
		// A gateway gives every chunk an id.
		bannerID string
	}{
		"no banner":                          {nil, ""},
		"lines":                              {byLine, ""},
		"lines, through a gateway":           {byLine, "chatcmpl-1"},
		"five characters":                    {byFive, ""},
		"five characters, through a gateway": {byFive, "chatcmpl-1"},
	} {
		var banner loadingBanner
		var kept []string
		feed := func(id string, pieces []string) {
			for _, piece := range pieces {
				quoted, _ := json.Marshal(piece)
				chunk := fmt.Sprintf(`{"id":%q,"choices":[{"delta":{"reasoning_content":%s}}]}`, id, quoted)
				held := banner.holds(engines.Chunk(chunk))
				if !held {
					kept = append(kept, piece)
				}
			}
		}
		feed(c.bannerID, c.banner)
		feed("chatcmpl-1", thinking)
		if !slices.Equal(kept, thinking) {
			t.Errorf("%s: the tokens were %q", name, kept)
		}
	}
}
