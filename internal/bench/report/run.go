package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
)

// names says which parts of their names a run's subjects differ in. Only those are printed.
type names struct{ servers, models bool }

func namesOf(subjects []record.Subject) (n names) {
	// One that never started has no model.
	subjects = slices.DeleteFunc(slices.Clone(subjects), func(s record.Subject) bool { return s.Model == "" })
	for _, s := range subjects {
		n.servers = n.servers || s.ServerID != subjects[0].ServerID
		otherModel := func(o record.Subject) bool { return o.Model != s.Model && o.Variant == s.Variant }
		n.models = n.models || slices.ContainsFunc(subjects, otherModel)
	}
	return n
}

func (n names) of(s record.Subject) string {
	if !n.servers {
		s.ServerID = ""
	}
	if !n.models {
		s.Model = ""
	}
	return join(" ", s.ServerID, s.Model, s.Variant)
}

// sheet builds the document of a run.
type sheet struct {
	document
	run   record.Run
	names names
}

func newSheet(run record.Run) *sheet {
	var subjects []record.Subject
	for _, setup := range run.Setups {
		subjects = append(subjects, setup.Subject)
	}
	return &sheet{run: withIntervals(run), names: namesOf(subjects)}
}

// withIntervals computes them anew, as an older run has none, or has some that reach zero.
func withIntervals(run record.Run) record.Run {
	run.Steps = slices.Clone(run.Steps)
	for i, step := range run.Steps {
		if len(step.Requests) > 0 {
			run.Steps[i].Summary = summary.WithIntervals(step.Summary, step)
		}
	}
	run.Steps = summary.WithRoughIntervals(run.Steps)
	return run
}

func ofRun(run record.Run) document {
	s := newSheet(run)
	s.heading()
	s.results()
	s.load()
	s.curves()
	s.troubles()
	s.spread()
	s.setups()
	s.objectives()
	s.ranking()
	s.verdicts()
	return s.document
}

func loadName(l compare.Load) string {
	users := format.Plural(l.Concurrency, "user")
	switch {
	case l.Rate > 0:
		users = fmt.Sprintf("%g a second", l.Rate)
	case l.Turn > 0:
		users = when(l.Concurrency > 1, users)
	case l.PromptTokens != nil:
		users += fmt.Sprintf(", %d+%d", *l.PromptTokens, l.GenTokens)
	case l.Concurrency == 1 && l.Name != "" && l.Name != record.LoadStep:
		users = ""
	}
	return join(", ", l.Name, users)
}

func stepName(step record.Step) string { return loadName(compare.LoadOf(step)) }

func (s *sheet) about(step record.Step) string {
	return join(", ", s.names.of(step.Subject), stepName(step))
}

const (
	// widestMargin is the most that is written as ±. A wider interval reaches much further up than down.
	widestMargin = 0.2
	// widestBounds is the ratio of an interval's ends past which they tell nothing.
	widestBounds = 100
)

// withMargin writes a figure with its interval: as a margin if that is narrow, and else as its bounds.
func withMargin(value *float64, interval *record.Interval, write func(float64) string) string {
	text := format.Figure(value, write)
	if value == nil || interval == nil || *value <= 0 {
		return text
	}
	margin := (interval.High - interval.Low) / 2 / *value
	switch {
	case margin < 0.0005:
		return text
	case margin < 0.0095:
		return fmt.Sprintf("%s ±%.1f%%", text, 100*margin)
	case margin <= widestMargin:
		return fmt.Sprintf("%s ±%.0f%%", text, 100*margin)
	case interval.High > widestBounds*interval.Low:
		return text + " (uncertain)"
	}
	low, high := write(interval.Low), write(interval.High)
	lowNumber, lowUnit, _ := strings.Cut(low, " ")
	highNumber, highUnit, _ := strings.Cut(high, " ")
	if lowUnit == highUnit {
		low, high = lowNumber, highNumber
	}
	return fmt.Sprintf("%s (%s–%s)", text, low, high)
}

// tail writes a high percentile, unless the requests are so few that it is only the largest of them.
func tail(sum record.Summary, least int64, value *float64, interval *record.Interval, write func(float64) string) string {
	if sum.Requests-sum.Failed < least {
		return format.Unknown
	}
	return withMargin(value, interval, write)
}

func cores(percent float64) string { return fmt.Sprintf("%.1f cores", percent/100) }

func (s *sheet) results() {
	t := table{keys: 2, heads: []string{
		"Subject", "Step", "tok/s each", "tok/s all", "prompt tok/s", "first token", "p90", "cached",
		"requests", "failed", "of ceiling", "RAM", "VRAM", "other load",
	}}
	for _, step := range s.run.Steps {
		sum := step.Summary
		failed, sent, cached := format.Unknown, format.Whole(sum.Requests), format.Unknown
		if sum.Failed > 0 {
			failed = format.Whole(sum.Failed)
		}
		if step.Skipped != nil {
			sent = "skipped"
		}
		if step.Turn > 0 {
			cached = format.Figure(sum.CachedShare, format.Fraction)
		}
		t.row(s.names.of(step.Subject), stepName(step),
			withMargin(sum.DecodeTokS.Mean, sum.DecodeTokS.MeanInterval, format.Number),
			withMargin(sum.ThroughputTokS, sum.ThroughputInterval, format.Number),
			withMargin(sum.PromptTokS.Mean, sum.PromptTokS.MeanInterval, format.Number),
			withMargin(sum.TTFTMs.P50, sum.TTFTMs.P50Interval, format.Latency),
			tail(sum, summary.LeastForP90, sum.TTFTMs.P90, sum.TTFTMs.P90Interval, format.Latency),
			cached, sent, failed, format.Figure(sum.CeilingUsed, format.Fraction),
			format.Figure(sum.PeakMemoryBytes, format.Size), format.Figure(sum.PeakGPUMemoryBytes, format.Size), format.Figure(sum.OtherCPUPercent, cores))
	}
	results := section{title: "Results", table: t}
	hasInterval := func(step record.Step) bool { return step.Summary.DecodeTokS.MeanInterval != nil }
	switch {
	case len(t.rows) == 0:
		results.text = []string{"No step was finished."}
	case slices.ContainsFunc(s.run.Steps, hasInterval):
		results.text = []string{"tok/s each is one stream's once it has begun; tok/s all counts prompt time too. ± and brackets give a 95% interval."}
	}
	isRough := func(step record.Step) bool { return step.Summary.RoughIntervals }
	if slices.ContainsFunc(s.run.Steps, isRough) {
		results.text = append(results.text, "Where each user sent one request, the interval is an estimate: --repeat 3 measures it.")
	}
	s.add(results)
}

func (s *sheet) spreadOf(steps []record.Step) table {
	t := table{keys: 2, heads: []string{"Step", "Figure", "mean", "p50", "p90", "p99"}}
	for _, step := range steps {
		name, sum := s.about(step), step.Summary
		if len(s.run.Steps) == 1 {
			name = ""
		}
		add := func(figure string, v record.Stats, format func(float64) string) {
			if v.Mean == nil {
				return
			}
			t.row(name, figure, withMargin(v.Mean, v.MeanInterval, format), withMargin(v.P50, v.P50Interval, format),
				tail(sum, summary.LeastForP90, v.P90, v.P90Interval, format), tail(sum, summary.LeastForP99, v.P99, v.P99Interval, format))
			name = ""
		}
		add("request time", sum.TotalMs, format.Latency)
		add("time to first token", sum.TTFTMs, format.Latency)
		add("time between tokens", sum.TPOTMs, format.Latency)
		add("prompt tok/s", sum.PromptTokS, format.Number)
		add("generation tok/s", sum.DecodeTokS, format.Number)
	}
	return t
}

func (s *sheet) spread() {
	if !s.loneLoad() {
		s.add(section{title: "Percentiles", detail: true, table: s.spreadOf(s.run.Steps)})
	}
	replies := table{keys: 1, prose: true, heads: []string{"Step", "Start of the reply"}}
	for _, step := range s.run.Steps {
		i := slices.IndexFunc(step.Requests, func(r record.Request) bool { return r.Reply != "" })
		if i >= 0 {
			replies.row(s.about(step), step.Requests[i].Reply)
		}
	}
	s.add(section{title: "Replies", detail: true, table: replies})
}

// endedWith reports whether a subject's own error ends in these words.
func (s *sheet) endedWith(who record.Subject, words string) bool {
	setup := s.run.Setup(who)
	return setup != nil && setup.Error != nil && strings.HasSuffix(*setup.Error, words)
}

func (s *sheet) troubles() {
	var failures, notes, limits []string
	for _, step := range s.run.Steps {
		counts := map[string]int{}
		for _, r := range step.Requests {
			if r.Error != nil && !s.endedWith(step.Subject, ": "+*r.Error) {
				counts[*r.Error]++
			}
		}
		messages := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
		for _, message := range messages[:min(3, len(messages))] {
			failures = append(failures, fmt.Sprintf("%s: %d × %s", s.about(step), counts[message], message))
		}
		if len(messages) > 3 {
			failures = append(failures, s.about(step)+": "+format.Plural(len(messages)-3, "more message")+", in the JSON")
		}
		for _, note := range step.Notes {
			if note.Code != record.NoteSkipped { // it is a limitation too
				notes = append(notes, s.about(step)+": "+note.Message)
			}
		}
	}
	s.add(section{title: "Failed requests", list: failures})
	for _, setup := range s.run.Setups {
		if setup.Error == nil {
			continue
		}
		inHeading := len(s.run.Setups) == 1 && strings.HasSuffix(maybe.Value(s.run.Error), *setup.Error)
		if len(setup.LogTail) > 0 || !inHeading {
			s.add(section{title: "Failed: " + cmp.Or(s.names.of(setup.Subject), setup.Model), text: []string{*setup.Error}, code: setup.LogTail})
		}
	}
	for _, e := range s.run.Events {
		event := section{title: e.Time.UTC().Format("15:04:05 ") + strings.ReplaceAll(string(e.Kind), "_", " "), text: []string{e.Message}, list: e.Evidence}
		if e.Advice != nil {
			event.text = append(event.text, *e.Advice)
		}
		if e.PostMortem != nil {
			event.code = slices.Concat(e.PostMortem.KernelLines, e.PostMortem.LogTail)
		}
		s.add(event)
	}
	for _, note := range s.run.Limitations {
		limits = append(limits, note.Message)
	}
	s.add(section{title: "Notes", list: notes})
	s.add(section{title: "Limitations", list: limits})
}
