package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/text/format"
)

// shape is a step of made-up prompts: each of its users sends repeat requests.
type shape struct{ users, prompt, gen, repeat int64 }

// job is one request of a step.
type job struct {
	request engines.Request
	// late is how long ago it was due.
	late time.Duration
	turn int64
	// saved is how many characters of the reply go into the run.
	saved int
}

// sender streams one of a step's requests, and records it.
type sender func(ctx context.Context, j job) outcome

// driveFunc sends all of a step's requests.
type driveFunc func(ctx context.Context, send sender)

// inTurn calls do with 0 to count-1, from so many workers.
func inTurn(ctx context.Context, workers int64, count int, do func(i int)) {
	var next atomic.Int64
	var all crash.Group
	for range workers {
		all.Go(func() {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= count {
					return
				}
				do(i)
			}
		})
	}
	all.Wait()
}

// sized runs a step of made-up prompts, or skips it if it does not fit.
func (s *subject) sized(ctx context.Context, size shape) (record.Step, error) {
	step := record.Step{Concurrency: size.users, PromptTokens: &size.prompt, GenTokens: size.gen}
	reason := s.misfit(size)
	if reason != "" {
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
	const mostReadyBytes = 8 << 20
	for len(ready) < count && int64(len(ready))*bytes < mostReadyBytes && ctx.Err() == nil {
		ready = append(ready, s.prompt(ctx, size.prompt))
	}
	prompt := func(i int) string {
		if i < len(ready) {
			return ready[i]
		}
		return s.prompts.text(bytes)
	}
	step, err := s.measure(ctx, step, int64(count), func(ctx context.Context, send sender) {
		inTurn(ctx, size.users, count, func(i int) {
			send(ctx, job{request: engines.Request{Prompt: prompt(i), MaxTokens: size.gen, Force: true, NoCache: true}})
		})
	})
	good := summary.Succeeded(step.Requests)
	if len(good) > 0 && s.counter == nil {
		s.prompts.learn(bytes, good[0].PromptTokens)
	}
	return step, err
}

// measure times the load that drive sends, of about so many requests, and keeps
// it as a step. Its error says that no more can be measured of this subject.
func (s *subject) measure(ctx context.Context, step record.Step, expected int64, drive driveFunc) (record.Step, error) {
	load, err := s.time(ctx, step, expected, drive)
	if err != nil {
		return load.step, err
	}
	if load.tooLong && step.PromptTokens != nil {
		step.Skipped = new("the prompt does not fit: " + *load.step.Requests[0].Error)
		return s.keep(step), nil
	}
	step = s.keepMeasured(load.step)
	return step, s.afterFailures(ctx, load)
}

// timedLoad is a step that has been sent, and is not kept yet.
type timedLoad struct {
	step    record.Step
	started time.Time
	// tooLong is set where the server refused every request as longer than its context.
	tooLong bool
}

// time sends a step's requests. After a cancel it keeps what is worth keeping, and returns the error.
func (s *subject) time(ctx context.Context, step record.Step, expected int64, drive driveFunc) (timedLoad, error) {
	progress := s.out.Progress
	s.say("%s", describeStep(step))
	progress.expect(expected * step.GenTokens)
	before := s.traffic(ctx)
	var log requestLog
	var tooLong atomic.Int64
	started := time.Now()
	stopSaving := s.keepSaving(step, &log, started)
	drive(ctx, func(ctx context.Context, j job) outcome {
		got := s.send(ctx, j.request)
		if got.err != nil && ctx.Err() != nil {
			return got // what we cancelled ourselves is no result
		}
		if engines.TooLong(got.err) {
			tooLong.Add(1)
		}
		got.record.Turn, got.record.Reply = j.turn, startOf(got.text, j.saved)
		log.add(backdated(got.record, j.late))
		progress.countRequest(got.err != nil)
		return got
	})
	ended := time.Now()
	stopSaving()
	progress.endCount()
	step.Requests = log.sorted()
	sent := int64(len(step.Requests))

	if ctx.Err() != nil && sent != expected {
		part, worth := s.cutShort(step, started, ended)
		if worth {
			step = s.keep(part)
		}
		return timedLoad{step: step}, ctx.Err()
	}
	step.WallMs = milliseconds(ended.Sub(started))
	if step.Name == summary.Cold && len(summary.Succeeded(step.Requests)) > 0 {
		s.server.view.await(ctx, s.name.Model)
	}
	step.Series = s.server.view.series(s.name.Model, started, ended)
	step.Summary = summary.Of(step)
	after := s.traffic(ctx)
	reason := s.otherTraffic(step, before, after, started, ended)
	if reason != "" {
		step.Notes = append(step.Notes, note(record.NoteOtherTraffic, "other traffic touched this step: %s", reason))
	}
	return timedLoad{step: step, started: started, tooLong: sent > 0 && tooLong.Load() == sent}, nil
}

// keepMeasured keeps a step that ran to its end, with the ways in which it was not what was asked for.
func (s *subject) keepMeasured(step record.Step) record.Step {
	step.Summary = summary.Of(step)
	step.Notes = slices.Concat(step.Notes, doubts(step))
	s.noteUnknowns(step)
	return s.keep(step)
}

// afterFailures is an error if requests failed because the server died.
func (s *subject) afterFailures(ctx context.Context, load timedLoad) error {
	if load.step.Summary.Failed == 0 {
		return nil
	}
	if err := s.survived(ctx, load.started); err != nil {
		return fmt.Errorf("%w (during %s)", err, describeStep(load.step))
	}
	return nil
}

func describeStep(step record.Step) string {
	if step.PromptTokens == nil {
		return step.Name
	}
	return fmt.Sprintf("%s, %d + %d tokens", format.Plural(step.Concurrency, "user"), *step.PromptTokens, step.GenTokens)
}

func joinCounts(counts []int64) string {
	var texts []string
	for _, n := range counts {
		texts = append(texts, strconv.FormatInt(n, 10))
	}
	return strings.Join(texts, ", ")
}

var errAllFailed = errors.New("every request of a step failed, so no heavier one was tried")
