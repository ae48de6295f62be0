package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/units"
)

// shape is a step of made-up prompts: each of its users sends repeat requests.
type shape struct{ users, prompt, gen, repeat int64 }

// sender streams one of a step's requests, which was due so long ago, and records it.
type sender func(ctx context.Context, r engines.Request, late time.Duration) (failed bool)

// inTurn calls do with 0 to count-1, from so many workers.
func inTurn(ctx context.Context, workers int64, count int, do func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			defer crash.Guard()
			for i := int(next.Add(1)) - 1; i < count && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	all.Wait()
}

// sized runs a step of made-up prompts, or skips it if it does not fit.
func (s *subject) sized(ctx context.Context, size shape) (record.Step, error) {
	step := record.Step{Concurrency: size.users, PromptTokens: &size.prompt, GenTokens: size.gen}
	if reason := s.misfit(size); reason != "" {
		step.Skipped = &reason
		return s.keep(step), nil
	}
	if err := s.calibrate(ctx, size.prompt); err != nil {
		return step, err
	}
	// Short prompts may need the server, so they are made before the clock starts.
	// Long ones are made as they are sent, as all of them might not fit in memory.
	count, bytes := int(size.users*size.repeat), s.prompts.size(size.prompt)
	var ready []string
	for len(ready) < count && int64(len(ready))*bytes < 8<<20 && ctx.Err() == nil {
		ready = append(ready, s.prompt(ctx, size.prompt))
	}
	var making sync.Mutex
	prompt := func(i int) string {
		if i < len(ready) {
			return ready[i]
		}
		making.Lock()
		defer making.Unlock()
		return s.prompts.text(bytes)
	}
	step, err := s.measure(ctx, step, func(ctx context.Context, send sender) {
		inTurn(ctx, size.users, count, func(i int) {
			send(ctx, engines.Request{Prompt: prompt(i), MaxTokens: size.gen, Force: true, NoCache: true}, 0)
		})
	}, int64(count))
	if good := summary.Succeeded(step.Requests); len(good) > 0 && s.counter == nil {
		s.prompts.learn(bytes, good[0].PromptTokens)
	}
	return step, err
}

// measure times the load that drive sends, of about so many requests, and keeps
// it as a step. Its error says that no more can be measured of this subject.
func (s *subject) measure(ctx context.Context, step record.Step, drive func(context.Context, sender), expected int64) (record.Step, error) {
	s.say("%s", describeStep(step))
	s.expect(expected * step.GenTokens)
	before := s.traffic(ctx)
	var log requestLog
	started := time.Now()
	stopSaving := s.keepSaving(step, &log, started)
	drive(ctx, func(ctx context.Context, r engines.Request, late time.Duration) bool {
		request, err := s.send(ctx, r)
		// What we cancelled ourselves is no result.
		if err == nil || ctx.Err() == nil {
			log.add(backdated(request, late))
			s.countRequest(err != nil)
		}
		return err != nil
	})
	ended := time.Now()
	stopSaving()
	s.endCount()
	step.Requests = log.sorted()
	sent := int64(len(step.Requests))
	failed := sent - int64(len(summary.Succeeded(step.Requests)))

	if ctx.Err() != nil && sent != expected {
		if part, worth := s.cutShort(step, started, ended); worth {
			step = s.keep(part)
		}
		return step, ctx.Err()
	}
	if failed > 0 && failed == sent && step.PromptTokens != nil && !slices.ContainsFunc(step.Requests, otherFailure) {
		step.Skipped, step.Requests = new("the prompt does not fit: "+*step.Requests[0].Error), nil
		return s.keep(step), nil
	}
	step.WallMs = milliseconds(ended.Sub(started))
	if step.Name == summary.Cold && failed == 0 {
		s.view.await(ctx, s.name.Model)
	}
	step.Series = s.view.series(s.name.Model, started, ended)
	step.Summary = summary.Of(step)
	if reason := s.foreign(step, before, s.traffic(ctx), started, ended); reason != "" {
		step.Notes = append(step.Notes, note("other_traffic", "other traffic touched this step: %s", reason))
	}
	step.Notes = append(step.Notes, doubts(step)...)
	s.noteUnknowns(step)
	step = s.keep(step)
	if failed == 0 {
		return step, nil
	}
	if err := s.survived(ctx, started); err != nil {
		return step, fmt.Errorf("%w (during %s)", err, describeStep(step))
	}
	return step, nil
}

var tooLong = sample.Pattern(`(?i)^(HTTP 4|error in the stream).*(exceeds? the (available |model's )?(maximum )?context|maximum context length|longer than the (model's )?context)`)

func otherFailure(r record.Request) bool { return !tooLong().MatchString(*r.Error) }

func describeStep(step record.Step) string {
	if step.PromptTokens == nil {
		return step.Name
	}
	return fmt.Sprintf("%s, %d + %d tokens", units.Plural(step.Concurrency, "user"), *step.PromptTokens, step.GenTokens)
}

func joinCounts(counts []int64) string {
	var texts []string
	for _, n := range counts {
		texts = append(texts, strconv.FormatInt(n, 10))
	}
	return strings.Join(texts, ", ")
}

var errAllFailed = errors.New("every request of a step failed, so no heavier one was tried")
