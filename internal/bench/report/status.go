package report

import (
	"fmt"
	"io"
	"slices"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
)

// statusLength is the most that a commit status on GitHub may hold.
const statusLength = 140

func status(w io.Writer, line string) error {
	_, err := fmt.Fprintln(w, clip(text.Clean(line), statusLength))
	return err
}

func clip(s string, most int) string {
	characters := []rune(s)
	if len(characters) > most {
		return string(characters[:most-3]) + "..."
	}
	return s
}

// Missed names the objectives that a run did not meet.
func Missed(run record.Run) string {
	var all []string
	for _, o := range run.Missed() {
		limit, value := objective(o)
		all = append(all, fmt.Sprintf("%s %s (%s)", o.Name, value, limit))
	}
	return "SLO missed: " + join(", ", all...)
}

// runStatus puts what matters most first, as the end may be cut.
func runStatus(run record.Run) string {
	var parts []string
	if len(run.Missed()) > 0 {
		parts = append(parts, Missed(run))
	} else if len(run.Objectives) > 0 {
		parts = append(parts, "SLO met")
	}
	var failed, requests int64
	for _, step := range run.Steps {
		failed, requests = failed+step.Summary.Failed, requests+step.Summary.Requests
	}
	parts = append(parts, when(failed > 0, fmt.Sprintf("%d of %d requests failed", failed, requests)))
	steps := slices.DeleteFunc(slices.Clone(run.Steps), func(s record.Step) bool { return s.Summary.DecodeTokS.Mean == nil || s.Name == summary.Cold })
	if len(run.Ranking) > 0 && run.Ranking[0].Rank != nil {
		steps = slices.DeleteFunc(steps, func(s record.Step) bool { return s.Subject != run.Ranking[0].Subject })
	}
	if len(steps) > 0 {
		parts = append(parts, headline(run, steps)...)
	}
	if run.Error != nil && failed == 0 {
		parts = append(parts, *run.Error)
	}
	return join(": ", string(run.Status), join(", ", parts...))
}

// headline has the figures of the first step, or in a ranked run those of the leader.
func headline(run record.Run, steps []record.Step) []string {
	first := steps[0]
	speed, wait := first.Summary.DecodeTokS.Mean, first.Summary.TTFTMs.P50
	if len(run.Ranking) > 0 && run.Ranking[0].Subject == first.Subject && run.Ranking[0].DecodeTokS != nil {
		speed, wait = run.Ranking[0].DecodeTokS, run.Ranking[0].TTFTMs
	}
	who := clip(join(" ", first.Variant, first.Model), 40)
	verdict := summary.Conclusion(run)
	ranksModels := verdict == nil && len(run.Ranking) > 1
	switch {
	case verdict != nil && verdict.Code == record.NoteNoDifference:
		who = "no difference shown, " + clip(first.Model, 40)
	case run.Winner != nil || ranksModels:
		who = "best " + who
	}
	parts := []string{who + " " + format.Number(*speed) + " tok/s"}
	steps = slices.DeleteFunc(steps, func(s record.Step) bool { return s.Subject != first.Subject })
	peak := peakStep(steps, *speed)
	if peak != nil {
		parts = append(parts, "peak "+format.Number(*peak.Summary.ThroughputTokS)+" tok/s")
	}
	return append(parts, when(wait != nil, "first token "+format.Figure(wait, format.Latency)))
}

// peakStep is the step of several users with the most throughput, if that is above one
// stream's speed. Throughput counts prompt time too, so beside a higher speed it would read as a contradiction.
func peakStep(steps []record.Step, above float64) *record.Step {
	var peak *record.Step
	for i, step := range steps {
		throughput := maybe.Value(step.Summary.ThroughputTokS)
		if step.Concurrency != 1 && throughput > above {
			peak, above = &steps[i], throughput
		}
	}
	return peak
}

func comparisonStatus(c compare.Comparison) string {
	var better, worse, figures int
	var regression, unsettled *placedChange
	for _, later := range c.Runs {
		for _, change := range later.Changes() {
			figures++
			switch {
			case change.Shown() && change.Worse:
				worse++
			case change.Shown():
				better++
			}
		}
		for _, change := range judgedChanges(later) {
			switch {
			case change.Regression:
				regression = largerLoss(regression, change)
			case change.Unsettled:
				unsettled = largerLoss(unsettled, change)
			}
		}
	}
	tally := fmt.Sprintf("Of %s, %d better and %d worse beyond the noise.", format.Plural(figures, "figure"), better, worse)
	otherSizes := slices.ContainsFunc(c.Runs, func(l compare.Later) bool { return !l.Comparable() })
	switch {
	case figures == 0:
		return "The runs have no measured step in common."
	case regression != nil:
		return fmt.Sprintf("%s past %g%% and the noise; the worst is %s %+.1f%% at %s.", format.Plural(c.Regressions, "regression"), *c.MaxDropPercent,
			figureName(regression.Figure), regression.Percent, join(", ", regression.step, regression.who.Variant, regression.who.Model))
	case otherSizes && c.MaxDropPercent == nil:
		return "A run has no step of the baseline's size, so its changes come partly from the sizes. " + tally
	case otherSizes:
		return "Not checked: a run has no step of the baseline's size. " + tally
	case c.MaxDropPercent == nil:
		return tally
	case unsettled != nil:
		return fmt.Sprintf("No regression past %g%% and the noise, but %s %+.1f%% at %s may be one: longer runs would settle it.",
			*c.MaxDropPercent, figureName(unsettled.Figure), unsettled.Percent, unsettled.step)
	}
	return fmt.Sprintf("No regression past %g%% and the noise. %s", *c.MaxDropPercent, tally)
}

// largerLoss takes a nil largest for none so far.
func largerLoss(largest *placedChange, c placedChange) *placedChange {
	if largest == nil || c.Percent < largest.Percent {
		return &c
	}
	return largest
}
