// Package compare sets runs against a baseline: what differed, and what changed.
package compare

import (
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/text"
)

// Schema is the version of a comparison's JSON.
const Schema = 1

// Comparison is each later run against the first.
type Comparison struct {
	Schema   int    `json:"schema"`
	Baseline string `json:"baseline"`
	// Measured says what the baseline measured.
	Measured Measured `json:"measured"`
	// MaxDropPercent is nil where no loss is a regression.
	MaxDropPercent *float64           `json:"max_drop_percent"`
	Regressions    int                `json:"regressions"`
	Runs           record.List[Later] `json:"runs"`
}

// Later is one run against the baseline.
type Later struct {
	ID          string                  `json:"id"`
	Measured    Measured                `json:"measured"`
	Differences record.List[Difference] `json:"differences"`
	// Unchecked names the flags whose values are hidden, and may have differed.
	Unchecked record.List[string] `json:"unchecked_flags"`
	Steps     record.List[Pair]   `json:"steps"`
	// Overall has an entry for each subject of which several steps compare.
	Overall record.List[Overall] `json:"overall"`
	// Missing are the baseline's steps that it lacks, and Added those that only it has.
	Missing record.List[Load] `json:"missing"`
	Added   record.List[Load] `json:"added"`
}

// Load says what a step asked of whom.
type Load struct {
	record.Subject
	Name         string  `json:"name,omitempty"`
	Concurrency  int64   `json:"concurrency"`
	PromptTokens *int64  `json:"prompt_tokens"`
	GenTokens    int64   `json:"gen_tokens"`
	Rate         float64 `json:"rate_per_s,omitempty"`
	Turn         int64   `json:"turn,omitempty"`
}

// LoadOf is a step without its results.
func LoadOf(s record.Step) Load {
	return Load{s.Subject, s.Name, s.Concurrency, s.PromptTokens, s.GenTokens, s.Rate, s.Turn}
}

// Pair is a later run's step beside the baseline's.
type Pair struct {
	Load
	Baseline Load `json:"baseline"`
	// SameSize is false where the prompts or replies were of other lengths. Such a pair is never a regression.
	SameSize bool `json:"same_size"`
	// Disturbed is set where other traffic touched either step.
	Disturbed    bool  `json:"disturbed"`
	FailedBefore int64 `json:"failed_before"`
	FailedAfter  int64 `json:"failed_after"`
	// OtherCPUBefore and OtherCPUAfter are the machine's other load, in percent of one core.
	OtherCPUBefore *float64 `json:"other_cpu_percent_before"`
	OtherCPUAfter  *float64 `json:"other_cpu_percent_after"`
	// CrowdingPercent is the part of each change's noise that is due to that load.
	CrowdingPercent float64             `json:"crowding_percent"`
	Changes         record.List[Change] `json:"changes"`
}

// Runs compares each run after the first with it.
func Runs(runs []record.Run, maxDrop *float64) Comparison {
	c := Comparison{Schema: Schema, Baseline: runs[0].ID, Measured: MeasuredBy(runs[0]), MaxDropPercent: maxDrop}
	for _, run := range runs[1:] {
		later := against(runs[0], run, maxDrop)
		for _, change := range later.Changes() {
			if change.Regression {
				c.Regressions++
			}
		}
		c.Runs = append(c.Runs, later)
	}
	return c
}

// Comparable reports whether any step is the baseline's in all but its results.
func (l Later) Comparable() bool {
	return slices.ContainsFunc(l.Steps, func(p Pair) bool { return p.SameSize && len(p.Changes) > 0 })
}

// Changes lists those of each step, and then the overall ones.
func (l Later) Changes() []Change {
	var all []Change
	for _, pair := range l.Steps {
		all = append(all, pair.Changes...)
	}
	for _, overall := range l.Overall {
		all = append(all, overall.Changes...)
	}
	return all
}

func against(base, run record.Run, maxDrop *float64) Later {
	judge := newJudge(base, run, maxDrop)
	later := Later{ID: run.ID, Measured: MeasuredBy(run), Differences: differ(runFacts(base), runFacts(run), nil)}
	// Each step leaves these lists when it finds its partner.
	before, after := sentSteps(base), sentSteps(run)
	for _, subjects := range matchSubjects(base, run) {
		was, now := subjects[0], subjects[1]
		oldSetup, setup := base.Setup(was), run.Setup(now)
		if oldSetup != nil && setup != nil {
			later.Differences = append(later.Differences, differSetups(*oldSetup, *setup)...)
			later.addHidden(*oldSetup, *setup)
		}
		old, fresh := stepsOf(before, was), stepsOf(after, now)
		var steps []matched
		for _, both := range match(old, fresh, stepRules(old, fresh)) {
			m := judge.match(*both[0], *both[1])
			steps = append(steps, m)
			later.Steps = append(later.Steps, judge.pair(m))
			before, after = without(before, both[0]), without(after, both[1])
		}
		overall := judge.overall(now, steps)
		if len(overall.Changes) > 0 {
			later.Overall = append(later.Overall, overall)
		}
	}
	for _, step := range before {
		later.addUnmatched(judge, *step)
	}
	for _, step := range after {
		later.Added = append(later.Added, LoadOf(*step))
	}
	return later
}

// addUnmatched adds a step that only the baseline has. If the later run had the same plan,
// and its server did not start or died on the way, it has lost all of that step.
func (l *Later) addUnmatched(j *judge, step record.Step) {
	otherSizes := slices.ContainsFunc(l.Steps, func(p Pair) bool { return p.Baseline.Subject == step.Subject && !p.SameSize })
	samePlan := j.base.Preset == j.run.Preset && !otherSizes
	failed := failedAs(j.run, j.base, step.Subject)
	if failed == nil || !samePlan || step.Summary.DecodeTokS.Mean == nil {
		l.Missing = append(l.Missing, LoadOf(step))
		return
	}
	lost := record.Step{Subject: failed.Subject, Name: step.Name, Concurrency: step.Concurrency, PromptTokens: step.PromptTokens, GenTokens: step.GenTokens, Rate: step.Rate}
	l.Steps = append(l.Steps, j.pair(j.match(step, lost)))
}

// failedAs is the run's set-up for one of the baseline's subjects, if it ended in an error.
func failedAs(run, base record.Run, subject record.Subject) *record.Setup {
	for _, both := range matchSubjects(base, run) {
		setup := run.Setup(both[1])
		if both[0] == subject && setup != nil && setup.Error != nil {
			return setup
		}
	}
	return nil
}

func subjectsOf(run record.Run) []record.Subject {
	var all []record.Subject
	add := func(s record.Subject) {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	for _, setup := range run.Setups {
		add(setup.Subject)
	}
	for _, step := range run.Steps {
		add(step.Subject)
	}
	return all
}

func sentSteps(run record.Run) []*record.Step {
	var sent []*record.Step
	for i, step := range run.Steps {
		if step.Skipped == nil {
			sent = append(sent, &run.Steps[i])
		}
	}
	return sent
}

func stepsOf(steps []*record.Step, who record.Subject) []*record.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s *record.Step) bool { return s.Subject != who })
}

func without(steps []*record.Step, gone *record.Step) []*record.Step {
	return slices.DeleteFunc(steps, func(s *record.Step) bool { return s == gone })
}

// matchSubjects pairs the baseline's subjects with the run's. One on each side is a pair, whatever their names.
func matchSubjects(base, run record.Run) [][2]record.Subject {
	before, after := subjectsOf(base), subjectsOf(run)
	if len(before) == 1 && len(after) == 1 {
		return [][2]record.Subject{{before[0], after[0]}}
	}
	return match(before, after, alike)
}

// alike are ever looser ways for two subjects to be the same: a CI runner has a new name each time.
var alike = []func(a, b record.Subject) bool{
	func(a, b record.Subject) bool { return a == b },
	func(a, b record.Subject) bool {
		return text.Unhome(a.Model) == text.Unhome(b.Model) && a.Variant == b.Variant
	},
	func(a, b record.Subject) bool { return a.Variant != "" && a.Variant == b.Variant },
}

func sameUsers(a, b record.Step) bool {
	return a.Name == b.Name && a.Concurrency == b.Concurrency && a.Rate == b.Rate
}

func sameSize(a, b record.Step) bool {
	return a.GenTokens == b.GenTokens && samePointee(a.PromptTokens, b.PromptTokens)
}

// samePointee reports whether both are unknown, or both have the same value.
func samePointee[T comparable](a, b *T) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

// stepRules are ever looser ways for one subject's steps to be the same.
func stepRules(old, fresh []*record.Step) []func(a, b *record.Step) bool {
	alone := func(step *record.Step, among []*record.Step) bool {
		return !slices.ContainsFunc(among, func(other *record.Step) bool { return other != step && sameUsers(*other, *step) })
	}
	return []func(a, b *record.Step) bool{
		func(a, b *record.Step) bool { return sameUsers(*a, *b) && sameSize(*a, *b) },
		// The quick preset sizes its steps to the speed that it finds.
		func(a, b *record.Step) bool { return sameUsers(*a, *b) && alone(a, old) && alone(b, fresh) },
	}
}

// match pairs each item at most once, by the first rule that holds.
func match[T any](before, after []T, rules []func(a, b T) bool) [][2]T {
	partner, taken := make([]*T, len(before)), make([]bool, len(after))
	for _, rule := range rules {
		for i := range before {
			for j := 0; j < len(after) && partner[i] == nil; j++ {
				if !taken[j] && rule(before[i], after[j]) {
					partner[i], taken[j] = &after[j], true
				}
			}
		}
	}
	var pairs [][2]T
	for i, other := range partner {
		if other != nil {
			pairs = append(pairs, [2]T{before[i], *other})
		}
	}
	return pairs
}
