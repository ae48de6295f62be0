package bench

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"llmtop/internal/bench/dataset"
	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/text"
)

// everydayPrompts join the tasks of the models preset as a load test's own prompts.
var everydayPrompts = []string{
	"What is the capital of Australia?",
	"Give me three names for a bakery that opens at night.",
	"Translate into French: The train leaves at seven, so we should be at the station by half past six.",
	"Explain the difference between a process and a thread to someone who has never programmed.",
	"Write a polite email to a landlord. The heating has been off for four days, and two calls went unanswered.",
	"A tank fills in 12 minutes through one pipe and empties in 20 through another. How long does it take with both open? Show each step.",
	"Write an SQL query that finds each customer's latest order in orders(id, customer_id, placed_at, total), and say which index helps it.",
	"Plan three days of dinners for two people who eat no meat, have one pan, and get home at eight. End with a shopping list.",
	"Continue this story: The lighthouse had been dark for eleven years when Tuesday's ferry saw it turning again.",
}

func builtInPrompts(seed uint64) (all []dataset.Prompt) {
	texts := slices.Clone(everydayPrompts)
	for _, task := range tasks {
		texts = append(texts, task.prompt)
	}
	for _, i := range rand.New(rand.NewPCG(seed, 2)).Perm(len(texts)) {
		all = append(all, dataset.Prompt{{Role: "user", Content: texts[i]}})
	}
	return all
}

// noPrompts is the error of a load test that has nothing to send.
type noPrompts struct{ why string }

func (e noPrompts) Error() string { return "no prompt is left: all are " + e.why }

// chatSizer tells a chat's length in tokens before it is sent.
type chatSizer struct {
	// template is what the server adds to one turn.
	template     int64
	tokensByByte float64
}

// tagTokens is the most that a lead and its colon come to.
const tagTokens = 5

// warmUpChats also learns a chatSizer, from the server's counts of a short chat and a longer one.
func (s *subject) warmUpChats(ctx context.Context) (chatSizer, error) {
	defer s.keepWarmUp()
	r := chatSizer{template: 32, tokensByByte: 0.25}
	if err := s.warmUp(ctx); err != nil {
		return r, err
	}
	texts, tokens := [2]string{s.prompts.lead(), s.prompts.lead() + " " + everydayPrompts[3]}, [2]int64{}
	for i, text := range texts {
		probe := s.probe(ctx, engines.Request{Messages: []engines.Message{{Role: "user", Content: text}}, MaxTokens: 1, NoCache: true, Trial: true})
		tokens[i] = maybe.Value(probe.PromptTokens)
	}
	if tokens[0] > 0 && tokens[1] > tokens[0] {
		r = chatSizer{tokens[0], float64(tokens[1]-tokens[0]) / float64(len(texts[1])-len(texts[0]))}
	}
	return r, ctx.Err()
}

// keepWarmUp adds this round's warm-up to the set-up, so that the totals can be held against the server's counters.
func (s *subject) keepWarmUp() {
	if s.warmUpTokens.GenTokens == 0 {
		return
	}
	setup := s.setup()
	sum := maybe.Value(setup.WarmUp)
	sum.PromptTokens += s.warmUpTokens.PromptTokens
	sum.GenTokens += s.warmUpTokens.GenTokens
	setup.WarmUp = &sum
}

func (s *subject) chatTokens(ctx context.Context, r chatSizer, p dataset.Prompt) int64 {
	total := r.template*int64(len(p)) + tagTokens
	for _, m := range p {
		n, ok := s.count(ctx, m.Content)
		if !ok {
			n = int64(math.Ceil(r.tokensByByte * float64(len(m.Content))))
		}
		total += n
	}
	return total
}

// bound is a length past which prompts are left out.
type bound struct {
	tokens int64
	why    string
}

// bounds has the flags' limit first, if there is one.
func (s *subject) bounds(l Load) (all []bound) {
	gen := s.plan.replyCap()
	most := s.plan.promptCap()
	if most > 0 && most == l.MaxPromptTokens {
		all = append(all, bound{most, fmt.Sprintf("over --max-prompt-tokens %d", most)})
	} else if most > 0 {
		all = append(all, bound{most, fmt.Sprintf("over --max-context %d with a reply of %d", l.MaxContext, gen)})
	}
	if s.facts.Context == nil {
		return all
	}
	whole := *s.facts.Context
	all = append(all, bound{whole - gen - 1, fmt.Sprintf("too long for the context of %d with a reply of %d", whole, gen)})
	// Those past the slots wait in the queue, and hold nothing.
	together := cmp.Or(l.Users, maybe.Value(s.facts.Slots), defaultUsers)
	together = min(together, cmp.Or(maybe.Value(s.facts.Slots), together))
	return append(all, bound{s.room(together) - gen,
		fmt.Sprintf("too long for %d at once, with replies of %d, in a context of %d that the slots may share (--exclusive allows it)", together, gen, s.sharedTokens())})
}

// loadPrompts warms up, chooses the prompts that fit, and returns the source of the requests.
func (s *subject) loadPrompts(ctx context.Context, l Load) (func() engines.Request, error) {
	measure, err := s.warmUpChats(ctx)
	if err != nil {
		return nil, err
	}
	s.say("choosing prompts")
	from := l.Dataset
	if from == nil {
		all := builtInPrompts(l.seed())
		from = &dataset.Sample{Prompts: all, Entries: int64(len(all))}
	}
	bounds := s.bounds(l)
	long := make([]int64, len(bounds)+1)
	long[0] = from.Long
	var used []dataset.Prompt
	for _, p := range from.Prompts {
		if int64(len(used)) == cmp.Or(l.Requests, MaxRequests) || ctx.Err() != nil {
			break
		}
		// A token has a byte at least, so most prompts need no count.
		tokens := p.Bytes() + (measure.template+2)*int64(len(p)) + tagTokens
		over := func(b bound) bool { return tokens > b.tokens }
		if slices.ContainsFunc(bounds, over) {
			tokens = s.chatTokens(ctx, measure, p)
		}
		i := slices.IndexFunc(bounds, over)
		if i >= 0 {
			long[i]++
		} else {
			used = append(used, p)
		}
	}
	account := accountFor(*from, used, bounds, long)
	account.Seed = l.seed()
	// The run's dataset tells what was left out for the first subject.
	told := l.Dataset != nil && s.out.keepDataset(account)
	if !told {
		for _, out := range account.LeftOut {
			if out.Reason != notSampled {
				s.out.Limit(record.NotePromptsLeftOut, "%s: %d of %d prompts were left out: %s", cmp.Or(s.name.Variant, s.name.Model), out.Entries, account.Entries, out.Reason)
			}
		}
	}
	if s.counter == nil && len(bounds) > 0 && l.Dataset != nil {
		s.out.Limit(record.NoteLengthsEstimated, "%s cannot count a prompt's tokens, so prompts were filtered by an estimate from their size", s.name.ServerID)
	}
	if len(used) == 0 {
		why := "empty"
		if len(bounds) > 0 {
			why = bounds[slices.Index(long, slices.Max(long))].why
		}
		return nil, cmp.Or[error](ctx.Err(), noPrompts{why})
	}
	return s.cycle(used, l.Dataset == nil), ctx.Err()
}

const notSampled = "not in the sample"

func accountFor(from dataset.Sample, used []dataset.Prompt, bounds []bound, long []int64) record.Dataset {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(used)
	d := record.Dataset{File: text.Clean(from.File), Format: from.Format, Entries: from.Entries, Used: int64(len(used)), Hash: fmt.Sprintf("%x", hash.Sum(nil)[:6])}
	rest := d.Entries - d.Used
	leave := func(entries int64, reason string) {
		rest -= entries
		if entries > 0 {
			d.LeftOut = append(d.LeftOut, record.LeftOut{Reason: reason, Entries: entries})
		}
	}
	leave(from.Empty, "empty, or with no turn of the user's")
	for i, b := range bounds {
		leave(long[i], b.why)
	}
	leave(rest, notSampled)
	return d
}

// cycle goes round the prompts. A tag in front keeps a cache from knowing one that it may have seen.
func (s *subject) cycle(prompts []dataset.Prompt, tagAll bool) func() engines.Request {
	var mu sync.Mutex
	dealt := 0
	return func() engines.Request {
		mu.Lock()
		defer mu.Unlock()
		p := slices.Clone(prompts[dealt%len(prompts)])
		dealt++
		if tagAll || dealt > len(prompts) {
			p[0].Content = s.prompts.lead() + ": " + p[0].Content
		}
		return engines.Request{Messages: p, MaxTokens: s.plan.replyCap(), NoCache: true}
	}
}
