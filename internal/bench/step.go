package bench

import (
	"context"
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
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/units"
)

// shape is a step of made-up prompts: each of its users sends repeat requests.
type shape struct{ users, prompt, gen, repeat int64 }

// sender streams one of a step's requests, and returns its record, which may still be amended.
type sender func(context.Context, engines.Request) *record.Request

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
			send(ctx, engines.Request{Prompt: prompt(i), MaxTokens: size.gen, Force: true, NoCache: true})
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
	var mu sync.Mutex
	var sent []*record.Request
	started := time.Now()
	drive(ctx, func(ctx context.Context, r engines.Request) *record.Request {
		request, err := s.send(ctx, r)
		// What we cancelled ourselves is no result.
		if err == nil || ctx.Err() == nil {
			mu.Lock()
			defer mu.Unlock()
			sent = append(sent, &request)
		}
		return &request
	})
	ended := time.Now()
	for _, request := range sent {
		step.Requests = append(step.Requests, *request)
	}
	slices.SortStableFunc(step.Requests, func(a, b record.Request) int { return a.Started.Compare(b.Started) })
	failed := len(step.Requests) - len(summary.Succeeded(step.Requests))

	if ctx.Err() != nil && int64(len(sent)) != expected {
		// Part of a short step says nothing, but its failures are results.
		if failed > 0 || len(sent) >= worthKeeping {
			step.Series = s.view.series(s.name.Model, started, ended)
			step.Notes = append(step.Notes, note("cut_short", "the step was ended after %d requests, so it has no throughput", len(sent)))
			step = s.keep(step)
		}
		return step, ctx.Err()
	}
	if failed > 0 && failed == len(sent) && step.PromptTokens != nil && !slices.ContainsFunc(step.Requests, otherFailure) {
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

// worthKeeping is how many requests make part of a step worth keeping.
const worthKeeping = 30

var tooLong = sample.Pattern(`(?i)^(HTTP 4|error in the stream).*(exceeds? the (available |model's )?(maximum )?context|maximum context length|longer than the (model's )?context)`)

func otherFailure(r record.Request) bool { return !tooLong().MatchString(*r.Error) }

// doubts are the ways in which a step was not what was asked for.
func doubts(step record.Step) []sample.Note {
	var notes []sample.Note
	sum := step.Summary
	if cached := maybe.Value(sum.CachedTokens); cached > 0 {
		notes = append(notes, note("cached_tokens", "%d of %d prompt tokens came from the server's cache; prompt speed leaves them out", cached, maybe.Value(sum.PromptTokens)))
	}
	good := summary.Succeeded(step.Requests)
	own := summary.Stats(summary.Values(good, func(r record.Request) *float64 { return r.Server.DecodeTokS })).Mean
	if own != nil && maybe.Value(sum.DecodeTokS.Mean) > *own*summary.Gain {
		notes = append(notes, note(summary.Bursts, "tokens arrived in bursts, so %.1f tok/s is too high: the server says %.1f. Longer replies even this out", *sum.DecodeTokS.Mean, *own))
	}
	if step.PromptTokens == nil {
		return notes
	}
	lengths := summary.Values(good, func(r record.Request) *int64 { return r.PromptTokens })
	if i := slices.IndexFunc(lengths, func(n int64) bool { return distance(n, *step.PromptTokens)*50 > *step.PromptTokens }); i >= 0 {
		notes = append(notes, note("prompt_length", "the server counted %d prompt tokens where %d were meant", lengths[i], *step.PromptTokens))
	}
	replies := summary.Values(good, func(r record.Request) *int64 { return r.GenTokens })
	if short := slices.DeleteFunc(replies, func(n int64) bool { return n >= step.GenTokens }); len(short) > 0 {
		notes = append(notes, note("short_replies", "%d of %d replies stopped before %d tokens", len(short), len(good), step.GenTokens))
	}
	return notes
}

// noteUnknowns lists what a step shows that its server cannot tell.
func (s *subject) noteUnknowns(step record.Step) {
	good := summary.Succeeded(step.Requests)
	if len(good) == 0 {
		return
	}
	id := s.name.ServerID
	if step.Summary.GenTokens == nil {
		s.limit("no_usage", "%s does not count tokens in its streams, so speeds are unknown", id)
	}
	if step.Summary.CachedTokens == nil {
		s.limit("no_cached_tokens", "%s does not say how much of a prompt came from its cache", id)
	}
	if !slices.ContainsFunc(good, func(r record.Request) bool { return r.Server != record.Timings{} }) {
		s.limit("no_timings", "%s gives no timings of its own, so prompt speed is over the wait for the first token, queue included", id)
	}
	if step.Summary.PeakMemoryBytes == nil {
		s.limit("no_memory", "the memory and CPU of %s are out of sight: sweep it on its own machine, or through ssh://", id)
	} else if step.Summary.CeilingTokS == nil {
		s.limit("no_ceiling", "the ceiling of %s is unknown: `llmtop bandwidth` on its machine measures what it needs", id)
	}
}

func describeStep(step record.Step) string {
	if step.PromptTokens == nil {
		return step.Name
	}
	return fmt.Sprintf("%s, %d + %d tokens", units.Plural(step.Concurrency, "user"), *step.PromptTokens, step.GenTokens)
}

func note(code, format string, args ...any) sample.Note {
	return sample.Note{Code: code, Message: fmt.Sprintf(format, args...)}
}

func joinCounts(counts []int64) string {
	var texts []string
	for _, n := range counts {
		texts = append(texts, strconv.FormatInt(n, 10))
	}
	return strings.Join(texts, ", ")
}
