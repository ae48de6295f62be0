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
		for _, pair := range later.Steps {
			for _, change := range pair.Changes {
				if change.Regression {
					c.Regressions++
				}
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

func against(base, run record.Run, maxDrop *float64) Later {
	judge := newJudge(base, run, maxDrop)
	later := Later{ID: run.ID, Measured: MeasuredBy(run), Differences: differ(runFacts(base), runFacts(run), nil)}
	sent := func(r record.Run) []record.Step {
		return slices.DeleteFunc(slices.Clone(r.Steps), func(s record.Step) bool { return s.Skipped != nil })
	}
	before, after := sent(base), sent(run)
	for _, subjects := range match(subjectsOf(base), subjectsOf(run), alike, true) {
		was, now := subjects[0], subjects[1]
		if a, b := base.Setup(was), run.Setup(now); a != nil && b != nil {
			later.Differences = append(later.Differences, differSetups(*a, *b)...)
			later.addHidden(*a, *b)
		}
		var old, fresh []record.Step
		old, before = take(before, was)
		fresh, after = take(after, now)
		for _, both := range match(indices(old), indices(fresh), stepRules(old, fresh), false) {
			later.Steps = append(later.Steps, judge.pair(old[both[0]], fresh[both[1]]))
			old[both[0]].Skipped, fresh[both[1]].Skipped = new(""), new("")
		}
		before, after = append(before, sent(record.Run{Steps: old})...), append(after, sent(record.Run{Steps: fresh})...)
	}
	for _, step := range before {
		// A server that no longer starts, or died on the way, has lost all of that step, if the plan was the same.
		otherSizes := slices.ContainsFunc(later.Steps, func(p Pair) bool { return p.Baseline.Subject == step.Subject && !p.SameSize })
		if setup := failedAs(run, base, step.Subject); setup != nil && base.Preset == run.Preset && !otherSizes && step.Summary.DecodeTokS.Mean != nil {
			lost := record.Step{Subject: setup.Subject, Name: step.Name, Concurrency: step.Concurrency, PromptTokens: step.PromptTokens, GenTokens: step.GenTokens, Rate: step.Rate}
			later.Steps = append(later.Steps, judge.pair(step, lost))
		} else {
			later.Missing = append(later.Missing, LoadOf(step))
		}
	}
	for _, step := range after {
		later.Added = append(later.Added, LoadOf(step))
	}
	return later
}

// failedAs is the run's set-up for one of the baseline's subjects, if it ended in an error.
func failedAs(run, base record.Run, subject record.Subject) *record.Setup {
	for _, both := range match(subjectsOf(base), subjectsOf(run), alike, true) {
		if setup := run.Setup(both[1]); both[0] == subject && setup != nil && setup.Error != nil {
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

func take(steps []record.Step, s record.Subject) (taken, rest []record.Step) {
	for _, step := range steps {
		if step.Subject == s {
			taken = append(taken, step)
		} else {
			rest = append(rest, step)
		}
	}
	return taken, rest
}

func indices(steps []record.Step) []int {
	all := make([]int, len(steps))
	for i := range all {
		all[i] = i
	}
	return all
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

func stepRules(old, fresh []record.Step) []func(a, b int) bool {
	alone := func(steps []record.Step, i int) bool {
		return len(slices.DeleteFunc(slices.Clone(steps), func(s record.Step) bool { return !sameUsers(s, steps[i]) })) == 1
	}
	return []func(a, b int) bool{
		func(a, b int) bool { return sameUsers(old[a], fresh[b]) && sameSize(old[a], fresh[b]) },
		// The quick preset sizes its steps to the speed that it finds.
		func(a, b int) bool { return sameUsers(old[a], fresh[b]) && alone(old, a) && alone(fresh, b) },
	}
}

// match pairs each item at most once, by the first rule that holds. With lone
// set, one item on each side is a pair whatever the rules say.
func match[T any](before, after []T, rules []func(a, b T) bool, lone bool) [][2]T {
	if lone && len(before) == 1 && len(after) == 1 {
		return [][2]T{{before[0], after[0]}}
	}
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
