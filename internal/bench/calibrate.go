package bench

import (
	"context"
	"slices"

	"llmtop/internal/engines"
)

// longestProbe is the most tokens computed only to be counted. Longer prompts are extrapolated.
const longestProbe = 512

// calibrate learns the size of a prompt of so many tokens: from the server's
// tokenizer, or else from the usage of one-token requests.
func (s *subject) calibrate(ctx context.Context, tokens int64) error {
	for try := 0; try < 4 && !s.prompts.knows(tokens); try++ {
		size := s.prompts.size(tokens)
		n, ok := s.count(ctx, s.prompts.text(size))
		if ok {
			s.prompts.learn(size, &n)
			continue
		}
		probedLongest := tokens > longestProbe && s.prompts.near(longestProbe)
		if len(s.prompts.counted) == 0 || probedLongest {
			break
		}
		size = s.prompts.size(min(tokens, longestProbe))
		if slices.ContainsFunc(s.prompts.counted, func(c count) bool { return c.bytes == size }) {
			break
		}
		s.say("sizing a prompt of %d tokens", tokens)
		probe := s.probe(ctx, engines.Request{Prompt: s.prompts.text(size), MaxTokens: 1, NoCache: true})
		if probe.Error != nil {
			break
		}
		s.prompts.learn(size, probe.PromptTokens)
	}
	return ctx.Err()
}

// count asks the server's tokenizer, until that fails once.
func (s *subject) count(ctx context.Context, text string) (int64, bool) {
	if s.counter == nil {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, s.server.timeout)
	defer cancel()
	n, err := s.counter.CountTokens(ctx, s.model, text)
	if err != nil || n == 0 {
		s.counter = nil
	}
	return n, s.counter != nil
}

// prompt makes one of so many tokens. Where one token more or less would show,
// and the server can count, each is counted.
func (s *subject) prompt(ctx context.Context, tokens int64) string {
	size := s.prompts.size(tokens)
	text := s.prompts.text(size)
	for try := 0; try < 12 && tokens < 200; try++ {
		n, ok := s.count(ctx, text)
		if !ok || distance(n, tokens)*100 <= tokens {
			break
		}
		size = max(3, size+2*(tokens-n))
		text = s.prompts.text(size)
	}
	return text
}
