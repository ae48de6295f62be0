package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

// Common words, which most tokenizers hold whole.
const vocabulary = "river stone cloud field light house bread horse glass night winter garden market bridge forest window " +
	"letter engine island candle road rain ship door fire milk song wind salt tree moon coat bell farm lake snow " +
	"green quiet early heavy round sharp warm deep slow wide young plain dark soft tall clean carry build watch " +
	"follow open count paint climb listen gather turn bring keep find walk read wait learn teacher sister doctor " +
	"captain friend child king guest paper table wheel clock silver copper cotton sugar coffee apple morning summer"

// ending keeps a model that cannot be forced from stopping early.
const ending = "\n\nA very long story that uses all these words:\n"

// prompts makes texts of a known length, no two of which begin alike.
type prompts struct {
	// mu lets the users of a step make texts at the same time.
	mu     sync.Mutex
	random *rand.Rand
	words  []string
	serial int
	// counted is what the server made of the sizes tried so far.
	counted []count
}

type count struct{ bytes, tokens int64 }

func newPrompts(seed uint64) *prompts {
	random := rand.New(rand.NewPCG(seed, 0))
	return &prompts{random: random, words: strings.Fields(vocabulary), serial: random.IntN(26 * 26 * 26)}
}

// Prompt makes a text of roughly so many tokens, the same each time.
func Prompt(tokens int64) string {
	p := newPrompts(engines.GreedySeed)
	return p.text(p.size(tokens))
}

// lead is a tag of three letters that differs from the last in its first letter, so that no cached prefix matches.
func (p *prompts) lead() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	return string([]byte{'a' + byte(p.serial%26), 'a' + byte(p.serial/26%26), 'a' + byte(p.serial/26/26%26)})
}

// text has the same words for the same size, in a new order. Tokens do not span
// words, so one count holds for all texts of a size.
func (p *prompts) text(bytes int64) string {
	tail := ""
	if bytes > 2*int64(len(ending)) {
		tail = ending
	}
	words := []string{p.lead()}
	for left := int(bytes) - len(words[0]) - len(tail); left > 1; {
		word := p.words[len(words)%len(p.words)]
		word = word[:min(len(word), left-1)]
		words, left = append(words, word), left-len(word)-1
	}
	rest := words[1:]
	p.mu.Lock()
	defer p.mu.Unlock()
	p.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return strings.Join(words, " ") + tail
}

// bytesPerToken is the guess before anything is counted.
const bytesPerToken = 5.9

// size estimates the bytes that give so many tokens.
func (p *prompts) size(tokens int64) int64 {
	if len(p.counted) == 0 {
		return int64(float64(tokens) * bytesPerToken)
	}
	near := slices.MinFunc(p.counted, func(a, b count) int { return int(distance(a.tokens, tokens) - distance(b.tokens, tokens)) })
	// The farthest pair gives the slope without the template's fixed share.
	far := slices.MaxFunc(p.counted, func(a, b count) int { return int(distance(a.bytes, near.bytes) - distance(b.bytes, near.bytes)) })
	slope := float64(near.bytes) / float64(near.tokens)
	if distance(far.tokens, near.tokens) >= 16 {
		slope = float64(far.bytes-near.bytes) / float64(far.tokens-near.tokens)
	}
	slope = min(max(slope, 0.5), 2*bytesPerToken)
	return max(3, near.bytes+int64(math.Round(slope*float64(tokens-near.tokens))))
}

func (p *prompts) learn(bytes int64, tokens *int64) {
	if maybe.Value(tokens) > 0 {
		p.counted = append(p.counted, count{bytes, *tokens})
	}
}

// knows reports whether a prompt within 0.5% of this length was counted.
func (p *prompts) knows(tokens int64) bool {
	return slices.ContainsFunc(p.counted, func(c count) bool { return distance(c.tokens, tokens)*200 <= tokens })
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// near reports whether a prompt of about this length, or a longer one, was counted.
func (p *prompts) near(tokens int64) bool {
	return slices.ContainsFunc(p.counted, func(c count) bool { return c.tokens >= tokens*3/4 })
}
