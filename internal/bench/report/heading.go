package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/text/format"
)

// Title names a run by its model, its hardware and its result.
func Title(run record.Run) string {
	return cmp.Or(join(": ", subjectOf(compare.MeasuredBy(run)), result(run)), "llmtop run "+run.ID)
}

// subjectOf is the model and its hardware, or its engine where the hardware is unknown.
func subjectOf(m compare.Measured) string {
	place := cmp.Or(m.Hardware, when(m.Engine != m.Model, m.Engine))
	return join(" on ", m.Model, place)
}

// result is a run's main finding, in a few words.
func result(run record.Run) string {
	found := finding(run)
	switch {
	case run.Status == record.Cancelled:
		return join(", ", found, "cut short")
	case found == "" && run.Status != record.Done:
		return string(run.Status)
	}
	return found
}

// finding is empty where nothing was measured.
func finding(run record.Run) string {
	verdict := summary.Conclusion(run)
	ranked := len(run.Ranking) > 1 && run.Ranking[0].Rank != nil
	switch {
	case run.Winner != nil:
		return *run.Winner + " wins"
	case verdict != nil && run.Status == record.Cancelled:
		return "no winner"
	case verdict != nil && verdict.Code == record.NoteNoDifference:
		return "no difference shown between the best settings"
	case ranked && verdict == nil:
		return fmt.Sprintf("%s scores highest, at %s tok/s", run.Ranking[0].Model, format.Figure(run.Ranking[0].DecodeTokS, format.Number))
	}
	steps := slices.DeleteFunc(slices.Clone(run.Steps), func(s record.Step) bool { return s.Name == summary.Cold || s.Summary.Requests == s.Summary.Failed })
	if len(steps) == 0 {
		return ""
	}
	best := run.Best()
	if best != nil {
		steps = slices.DeleteFunc(steps, func(s record.Step) bool { return s.Subject != best.Subject })
	}
	if slices.ContainsFunc(steps, func(s record.Step) bool { return s.Subject != steps[0].Subject }) {
		return speedRange(steps)
	}
	setup := run.Setup(steps[0].Subject)
	if setup != nil && setup.Slots != nil {
		// Users past the slots only wait, so a gain there is noise.
		queued := func(s record.Step) bool { return s.Concurrency > max(*setup.Slots, steps[0].Concurrency) }
		steps = slices.DeleteFunc(slices.Clone(steps), queued)
	}
	speeds := speedsOf(steps)
	if speeds != "" && len(steps) == 1 && steps[0].Summary.Requests == 1 {
		speeds += ", from one request"
	}
	return speeds
}

// speedRange is the result of several subjects that are not ranked.
func speedRange(steps []record.Step) string {
	speeds := summary.Values(steps, func(s record.Step) *float64 { return s.Summary.DecodeTokS.Mean })
	if len(speeds) == 0 {
		return ""
	}
	return fmt.Sprintf("%s to %s tok/s", format.Number(slices.Min(speeds)), format.Number(slices.Max(speeds)))
}

// speedsOf is the result of one subject.
func speedsOf(steps []record.Step) string {
	if len(steps) == 0 {
		return ""
	}
	first, last := steps[0], steps[len(steps)-1]
	if last.Turn > 0 {
		share := summary.CachedShare(steps)
		wait := fmt.Sprintf("first token in %s at turn %d", format.Figure(last.Summary.TTFTMs.P50, format.Latency), last.Turn)
		return join(", ", wait, when(share != nil, format.Figure(share, format.Fraction)+" cached"))
	}
	speed := first.Summary.DecodeTokS.Mean
	if speed == nil {
		throughput := first.Summary.ThroughputTokS
		return when(throughput != nil, format.Figure(throughput, format.Number)+" tok/s, prompt time included")
	}
	text := format.Number(*speed) + " tok/s" + when(first.Concurrency != 1, " each")
	deeper := first.PromptTokens != nil && last.PromptTokens != nil && *last.PromptTokens > *first.PromptTokens
	peak := peakStep(steps, *speed)
	switch {
	case peak != nil && peak.Concurrency > 0:
		return fmt.Sprintf("%s, %s in all for %s", text, format.Number(*peak.Summary.ThroughputTokS), format.Plural(peak.Concurrency, "user"))
	case deeper && last.Concurrency == first.Concurrency && last.Summary.DecodeTokS.Mean != nil:
		return fmt.Sprintf("%s, %s after %d tokens", text, format.Number(*last.Summary.DecodeTokS.Mean), *last.PromptTokens)
	}
	return text
}

func (s *sheet) heading() {
	run := s.run
	s.title = Title(run)
	about := []string{"llmtop run " + run.ID, run.Preset, string(run.Status), run.Started.UTC().Format("2006-01-02 15:04 UTC")}
	if run.Ended != nil {
		about = append(about, format.Latency(float64(run.Ended.Sub(run.Started).Milliseconds())))
	}
	for _, key := range slices.Sorted(maps.Keys(run.Labels)) {
		about = append(about, key+"="+run.Labels[key])
	}
	s.lead = []string{join(" · ", about...)}
	if run.Error != nil {
		s.lead = append(s.lead, "Failed: "+*run.Error)
	}
	s.facts, _ = s.setupFacts()
}

// setups has what differs between the subjects. The heading has the rest.
func (s *sheet) setups() {
	_, own := s.setupFacts()
	s.add(section{title: "Set-up of each", detail: true, table: own})
}

// setupFacts splits what is known of the set-ups into what all share, and a table of the rest.
func (s *sheet) setupFacts() (shared []compare.Fact, own table) {
	var all [][]compare.Fact
	for _, setup := range s.run.Setups {
		facts := compare.Facts(setup)
		flags := cmp.Or(setup.Command, strings.Join(setup.Flags, " "))
		if flags != "" {
			facts = append(facts, compare.Fact{Name: "flags", Value: flags})
		}
		all = append(all, facts)
	}
	isShared := func(fact compare.Fact) bool {
		rival := func(f compare.Fact) bool { return f.Name == fact.Name && f != fact }
		for i, other := range all {
			// One that never started has no model, and lacks most facts.
			lacks := s.run.Setups[i].Model != "" && !slices.Contains(other, fact)
			if lacks || slices.ContainsFunc(other, rival) {
				return false
			}
		}
		return true
	}
	own = table{keys: 2, prose: true, heads: []string{"Subject", "What", "Value"}}
	for i, facts := range all {
		for _, fact := range facts {
			if !isShared(fact) {
				own.row(s.names.of(s.run.Setups[i].Subject), fact.Name, fact.Value)
			} else if !slices.Contains(shared, fact) {
				shared = append(shared, fact)
			}
		}
	}
	return shared, own
}

func comparisonTitle(c compare.Comparison) string {
	return join(": ", subjectOf(c.Measured), comparisonResult(c))
}

// comparisonResult is a comparison's main finding, in a few words.
func comparisonResult(c compare.Comparison) string {
	var largest *compare.Change
	for _, later := range c.Runs {
		for _, found := range judgedChanges(later) {
			if outweighs(found.Change, largest) {
				largest = &found.Change
			}
		}
	}
	switch {
	case largest != nil:
		return fmt.Sprintf("%s%s %+.1f%% against the baseline", when(largest.Regression, "regression, "), figureName(largest.Figure), largest.Percent)
	case slices.ContainsFunc(c.Runs, compare.Later.Comparable):
		return "no difference shown against the baseline"
	}
	return "no step has the baseline's size"
}

// outweighs reports whether a change is past the noise, and matters more than the largest so far.
// A regression comes before any other change, and a speed before the time to first token.
func outweighs(c compare.Change, largest *compare.Change) bool {
	shown := c.Regression || c.Shown()
	switch {
	case !shown || largest == nil:
		return shown
	case c.Regression != largest.Regression:
		return c.Regression
	case (c.Figure == compare.TTFT) != (largest.Figure == compare.TTFT):
		return largest.Figure == compare.TTFT
	}
	return math.Abs(c.Percent) > math.Abs(largest.Percent)
}

func comparisonFacts(c compare.Comparison) []compare.Fact {
	describe := func(id string, m compare.Measured) string { return join(", ", id, m.Model, m.Engine, m.Hardware) }
	facts := []compare.Fact{{Name: "baseline", Value: describe(c.Baseline, c.Measured)}}
	for i, later := range c.Runs {
		facts = append(facts, compare.Fact{Name: runName(c, i), Value: describe(later.ID, later.Measured)})
	}
	return facts
}
