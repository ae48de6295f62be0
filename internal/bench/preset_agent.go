package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

const (
	// MaxTurns is the longest conversation of the agent preset.
	MaxTurns = 100
	// turnOverhead allows for what a chat template puts around a question and its answer.
	turnOverhead = 32
	// leastAdded is the smallest that a turn's new text is made to fit a context.
	leastAdded = 16
)

var agentFlags = []string{"--concurrency", "--prompt-tokens", "--gen-tokens", "--repeat", "--turns"}

// dialogue is the shape of the agent preset's conversations. Each of its users holds repeat
// of them. All begin with the same start, and each turn adds some text and a reply.
type dialogue struct{ users, repeat, turns, start, added, gen int64 }

func (p Plan) dialogue() dialogue {
	first := func(values []int64) int64 { return cmp.Or(values...) }
	return dialogue{
		users: cmp.Or(first(p.Concurrency), 1), repeat: cmp.Or(p.Repeat, 3), turns: cmp.Or(p.Turns, 6),
		start: cmp.Or(first(p.PromptTokens), 2048), added: 256, gen: cmp.Or(p.GenTokens, 64),
	}
}

func (p Plan) validateAgent() error {
	if len(p.Concurrency) > 1 || len(p.PromptTokens) > 1 {
		return Usage("the agent preset takes one --concurrency, the conversations at once, and one --prompt-tokens, their shared start")
	}
	d := p.dialogue()
	requests := d.users * d.repeat * d.turns
	if requests > MaxRequests {
		return Usage("the conversations have %d requests, and the limit is %d: lower --repeat, --turns or --concurrency", requests, MaxRequests)
	}
	return nil
}

// last is the size of the last turn. A reply that is sent back can come to more tokens than it was written in.
func (d dialogue) last() shape {
	history := (d.turns - 1) * (2*d.gen + turnOverhead)
	return shape{users: d.users, prompt: d.start + d.turns*d.added + history + 2*turnOverhead, gen: d.gen}
}

// fitted halves the sizes that the plan leaves open, until the last turn has room.
func (s *subject) fitted(d dialogue) dialogue {
	for s.misfit(d.last()) != "" && d.added > leastAdded {
		d.added /= 2
		if len(s.plan.PromptTokens) == 0 {
			d.start /= 2
		}
		if s.plan.GenTokens == 0 {
			d.gen = max(leastAdded, d.gen/2)
		}
	}
	return d
}

// agent measures conversations that grow over a shared start, with the prompt cache on.
func agent(ctx context.Context, s *subject) error {
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	d := s.fitted(s.plan.dialogue())
	whole := record.Step{Name: "agent", Concurrency: d.users, GenTokens: d.gen}
	reason := s.misfit(d.last())
	if reason != "" {
		whole.Skipped = &reason
		s.keep(whole)
		return nil
	}
	for _, tokens := range []int64{d.added, d.start} {
		if err := s.calibrate(ctx, tokens); err != nil {
			return err
		}
	}
	defer func() { s.conclude(summary.Agent(s.steps())) }()
	start := engines.Message{Role: "system", Content: s.prompts.text(s.prompts.size(d.start))}
	bytes := s.prompts.size(d.added)

	// The first conversation would find nothing cached, and the rest would: so that is a step of its own.
	s.out.Progress.Step(0, 2)
	cold := record.Step{Name: summary.Cold, Concurrency: 1, GenTokens: d.gen}
	cold, err := s.measure(ctx, cold, 1, func(ctx context.Context, send sender) {
		s.converse(ctx, send, start, bytes, dialogue{turns: 1, gen: d.gen})
	})
	if err != nil {
		return err
	}
	if cold.Summary.Failed > 0 {
		return errAllFailed
	}

	s.out.Progress.Step(1, 2)
	count := d.users * d.repeat
	load, err := s.time(ctx, whole, count*d.turns, func(ctx context.Context, send sender) {
		inTurn(ctx, d.users, int(count), func(int) { s.converse(ctx, send, start, bytes, d) })
	})
	if err != nil {
		return err
	}
	for turn := range d.turns {
		step := d.stepOf(load.step, turn+1)
		if len(step.Requests) > 0 {
			s.keepMeasured(step)
		}
	}
	return s.afterFailures(ctx, load)
}

// converse holds one conversation. The model's replies go back to it as they came, as an agent's do.
func (s *subject) converse(ctx context.Context, send sender, start engines.Message, bytes int64, d dialogue) {
	messages := []engines.Message{start}
	for turn := range d.turns {
		messages = append(messages, engines.Message{Role: "user", Content: s.prompts.text(bytes)})
		r := engines.Request{Messages: messages, MaxTokens: d.gen, Force: true, Keep: int(8 * d.gen), Trial: d.turns == 1}
		got := send(ctx, job{request: r, turn: turn + 1})
		if got.err != nil {
			return
		}
		// A model that only thought has no text, and some templates refuse an empty turn.
		reply := got.text
		if strings.TrimSpace(reply) == "" {
			reply = "Done."
		}
		messages = append(messages, engines.Message{Role: "assistant", Content: reply})
	}
}

// stepOf is the part of all conversations that is one turn.
func (d dialogue) stepOf(whole record.Step, turn int64) record.Step {
	step := whole
	step.Name, step.Turn = fmt.Sprintf("turn %d", turn), turn
	// What llmtop wrote of the prompt. The replies and the template add to it.
	step.PromptTokens = new(d.start + turn*d.added)
	step.Requests = slices.DeleteFunc(slices.Clone(whole.Requests), func(r record.Request) bool { return r.Turn != turn })
	var waited float64
	for i, r := range step.Requests {
		waited += maybe.Value(r.TotalMs)
		if r.CachedTokens == nil {
			step.Requests[i].PromptTokS = nil // it would count cached tokens as computed
		}
	}
	step.WallMs = summary.Ratio(waited, float64(d.users))
	return step
}
