package bench

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"llmtop/internal/bench/dataset"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

// The limits and defaults of a load test.
const (
	MaxRate         = 10_000
	MaxDuration     = 24 * time.Hour
	DefaultSeed     = 42
	defaultUsers    = 4
	defaultDuration = 30 * time.Second
	// mostFailuresInRow is how many failures in a row end a test that runs by the clock.
	mostFailuresInRow = 100
)

// Load is the part of a plan for the load preset.
type Load struct {
	// Users each send a request as their last ends. Rate is arrivals a second, in their place.
	Users int64   `json:"users,omitempty"`
	Rate  float64 `json:"rate,omitempty"`
	// No request is started after Duration, or after so many Requests.
	Duration time.Duration `json:"duration,omitempty"`
	Requests int64         `json:"requests,omitempty"`
	// MaxPromptTokens and MaxContext leave out longer prompts; the second counts the reply too.
	MaxPromptTokens int64   `json:"max_prompt_tokens,omitempty"`
	MaxContext      int64   `json:"max_context,omitempty"`
	Seed            *uint64 `json:"seed,omitempty"`
	// Dataset is nil for the built-in prompts.
	Dataset *dataset.Sample `json:"dataset,omitempty"`
}

var loadFlags = []string{"--users", "--rate", "--duration", "--requests", "--gen-tokens"}

func (p Plan) replyCap() int64 { return cmp.Or(p.GenTokens, 128) }

func (l Load) seed() uint64 { return *cmp.Or(l.Seed, new(uint64(DefaultSeed))) }

// promptCap is the longest prompt that the flags allow; 0 for any.
func (p Plan) promptCap() int64 {
	if p.Load.MaxContext <= 0 {
		return p.Load.MaxPromptTokens
	}
	most := p.Load.MaxContext - p.replyCap()
	return min(most, cmp.Or(p.Load.MaxPromptTokens, most))
}

// ReadDataset gives a load test its prompts from a file.
func (p *Plan) ReadDataset(ctx context.Context, path string) error {
	p.Load.Dataset = &dataset.Sample{}
	if err := p.Validate(); err != nil {
		return err
	}
	sample, err := dataset.Open(ctx, path, p.Load.seed(), p.promptCap())
	p.Load.Dataset = &sample
	return err
}

func (p Plan) validateLoad(preset string) error {
	if _, err := parseObjectives(p.SLO); err != nil {
		return err
	}
	l := p.Load
	rateOutOfRange := l.Rate < 0.001 || l.Rate > MaxRate || math.IsNaN(l.Rate)
	tooManyArrivals := l.Requests == 0 && l.Rate*l.Duration.Seconds() > MaxRequests
	switch {
	case l == Load{}:
	case preset != "load":
		return Usage("--users, --rate, --duration, --requests, --dataset, --seed and the prompt filters belong to --preset load, not %s", preset)
	case l.Users != 0 && l.Rate != 0:
		return Usage("give --users or --rate, not both: users wait for their replies, and arrivals do not")
	case l.Users < 0 || l.Users > MaxConcurrency:
		return Usage("--users %d is out of range: the limit is 1 to %d", l.Users, MaxConcurrency)
	case l.Rate != 0 && rateOutOfRange:
		return Usage("--rate %g is out of range: the limit is 0.001 to %d a second", l.Rate, MaxRate)
	case l.Duration < 0 || l.Duration > MaxDuration:
		return Usage("--duration %s is out of range: the limit is 24h", l.Duration)
	case l.Requests < 0 || l.Requests > MaxRequests || tooManyArrivals:
		return Usage("a load test sends %d requests at most: lower --requests, --rate or --duration", MaxRequests)
	case l.MaxContext != 0 && l.MaxContext <= p.replyCap():
		return Usage("--max-context %d leaves no room for a prompt beside a reply of %d: lower --gen-tokens", l.MaxContext, p.replyCap())
	}
	return nil
}

func load(ctx context.Context, s *subject) error {
	l := s.plan.Load
	if l.Rate == 0 {
		l.Users = cmp.Or(l.Users, defaultUsers)
	}
	if l.Requests == 0 {
		l.Duration = cmp.Or(l.Duration, defaultDuration)
	}
	step := record.Step{Name: record.LoadStep, Concurrency: l.Users, Rate: l.Rate, GenTokens: s.plan.replyCap()}
	next, err := s.loadPrompts(ctx, l)
	misfit, ok := errors.AsType[noPrompts](err)
	if ok {
		step.Skipped = new(misfit.Error())
		s.keep(step)
	}
	if err != nil {
		return err
	}
	run := loadRun{Load: l, next: next}
	expected := l.Requests
	if l.Duration > 0 {
		expected = -1
	}
	step, err = s.measure(ctx, step, expected, func(ctx context.Context, send sender) {
		run.send = send
		run.drive(ctx, func(elapsed time.Duration) {
			s.out.Progress.Step(int(min(elapsed, l.Duration)/time.Millisecond), int(l.Duration/time.Millisecond))
		})
	})
	s.noteUnseen(step.Series)
	all := s.steps()
	if len(all) > 0 {
		s.conclude(summary.Load(all[0]))
	}
	switch {
	case err != nil:
	case step.Summary.Requests == 0:
		err = errors.New("no request was due in that time: raise --rate or --duration")
	case run.gaveUp.Load():
		s.out.Limit(record.NoteEndedEarly, "%s: the load was ended after %d failures in a row", s.name.Model, mostFailuresInRow)
	case l.Requests == 0 && step.Summary.Requests == MaxRequests:
		s.out.Limit(record.NoteEndedEarly, "%s: the load was ended at the limit of %d requests", s.name.Model, MaxRequests)
	}
	return err
}
