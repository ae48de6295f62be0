package bench

import (
	"cmp"
	"context"
	"fmt"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
)

const replyStart = 120

var tasks = []struct{ name, prompt string }{
	{"short", "Why does ice float on water? Answer in two sentences."},
	{"summary", "Summarise this in one paragraph. A harbour town used to run its ferry on a fixed timetable, with a crossing every hour " +
		"from six until ten. Half of the midday boats left nearly empty, while the first two of the morning turned people away. Last " +
		"spring the council moved three crossings from midday to the morning and let islanders reserve a place the night before. " +
		"Fuel use fell by a tenth and complaints by half, but shops near the pier lost their lunchtime trade, and the crew now starts " +
		"an hour earlier. The council votes in autumn on whether to keep the change."},
	{"coding", "Write a Python function that takes a list of (start, end) pairs and returns them with all overlapping ones merged, " +
		"in order. Add a docstring and three tests."},
}

// compareModels measures one model of the models preset, from cold.
func compareModels(ctx context.Context, s *subject) error {
	s.out.Limit(record.NoteQualityNotMeasured, "only speed and memory are measured, not the quality of the answers")
	gen := cmp.Or(s.plan.GenTokens, 200)
	ask := func(name, prompt string, repeat int64) error {
		step := record.Step{Name: name, Concurrency: 1, GenTokens: gen}
		// A token has three characters or more, and a template adds a few dozen.
		reason := s.misfit(shape{users: 1, prompt: int64(len(prompt))/3 + 40, gen: gen})
		if reason != "" {
			step.Skipped = &reason
			s.keep(step)
			return nil
		}
		requests := make([]engines.Request, repeat)
		for i := range requests {
			requests[i] = engines.Request{
				Messages:  []engines.Message{{Role: "user", Content: fmt.Sprintf("%s is this request's tag; ignore it.\n%s", s.prompts.lead(), prompt)}},
				MaxTokens: gen, Greedy: true, NoCache: true, Keep: replyStart, Trial: name == summary.Cold,
			}
		}
		_, err := s.measure(ctx, step, repeat, func(ctx context.Context, send sender) {
			inTurn(ctx, 1, len(requests), func(i int) { send(ctx, job{request: requests[i], saved: replyStart}) })
		})
		return err
	}
	s.out.Progress.Step(0, len(tasks)+1)
	s.describe(ctx)
	if err := ask(summary.Cold, tasks[0].prompt, 1); err != nil {
		return err
	}
	s.describe(ctx)
	for i, task := range tasks {
		s.out.Progress.Step(i+1, len(tasks)+1)
		if err := ask(task.name, task.prompt, cmp.Or(s.plan.Repeat, 3)); err != nil {
			return err
		}
	}
	return nil
}
