package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/units"
)

// names tells a run's subjects apart by no more than it takes.
type names struct{ servers, models bool }

func namesOf(subjects []record.Subject) (n names) {
	// One that never started has no model.
	subjects = slices.DeleteFunc(slices.Clone(subjects), func(s record.Subject) bool { return s.Model == "" })
	for _, s := range subjects {
		n.servers = n.servers || s.ServerID != subjects[0].ServerID
		n.models = n.models || slices.ContainsFunc(subjects, func(o record.Subject) bool { return o.Model != s.Model && o.Variant == s.Variant })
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

// sheet is a run being set as a document.
type sheet struct {
	document
	run   record.Run
	names names
}

func ofRun(run record.Run) document {
	var subjects []record.Subject
	for _, setup := range run.Setups {
		subjects = append(subjects, setup.Subject)
	}
	s := &sheet{run: run, names: namesOf(subjects)}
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

func (s *sheet) heading() {
	run := s.run
	s.title = "llmtop run " + run.ID
	facts := []string{run.Preset, string(run.Status), run.Started.UTC().Format("2006-01-02 15:04 UTC")}
	if run.Ended != nil {
		facts = append(facts, units.Millis(float64(run.Ended.Sub(run.Started).Milliseconds())))
	}
	for _, key := range slices.Sorted(maps.Keys(run.Labels)) {
		facts = append(facts, key+"="+run.Labels[key])
	}
	s.lead = []string{join(" · ", facts...)}
	if len(run.Setups) == 1 {
		one := run.Setups[0]
		s.lead = append(s.lead, join(" on ", join(" ", when(one.Model != one.Engine, one.Model), maybe.Value(one.Quant)), join(" ", one.Engine, maybe.Value(one.Version))))
	}
	if run.Error != nil {
		s.lead = append(s.lead, "Failed: "+*run.Error)
	}
}

func loadName(l compare.Load) string {
	users := units.Plural(l.Concurrency, "user")
	switch {
	case l.Rate > 0:
		users = fmt.Sprintf("%g a second", l.Rate)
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

func (s *sheet) results() {
	t := table{keys: 2, heads: []string{"Subject", "Step", "tok/s each", "tok/s all", "prompt tok/s", "first token", "p90", "requests", "failed", "of ceiling", "RAM", "VRAM"}}
	for _, step := range s.run.Steps {
		sum, failed, sent := step.Summary, units.Unknown, units.Whole(step.Summary.Requests)
		if sum.Failed > 0 {
			failed = units.Whole(sum.Failed)
		}
		if step.Skipped != nil {
			sent = "skipped"
		}
		t.row(s.names.of(step.Subject), stepName(step), units.Show(sum.DecodeTokS.Mean, units.Number), units.Show(sum.ThroughputTokS, units.Number),
			units.Show(sum.PromptTokS.Mean, units.Number), units.Show(sum.TTFTMs.P50, units.Millis), units.Show(sum.TTFTMs.P90, units.Millis), sent, failed,
			units.Show(sum.CeilingUsed, units.Share), units.Show(sum.PeakMemoryBytes, units.Size), units.Show(sum.PeakGPUMemoryBytes, units.Size))
	}
	results := section{title: "Results", table: t}
	if len(t.rows) == 0 {
		results.text = []string{"No step was finished."}
	}
	s.add(results)
}

func (s *sheet) spreadOf(steps []record.Step) table {
	t := table{keys: 2, heads: []string{"Step", "Figure", "mean", "p50", "p90", "p99"}}
	for _, step := range steps {
		name := s.about(step)
		if len(s.run.Steps) == 1 {
			name = ""
		}
		add := func(figure string, v record.Stats, format func(float64) string) {
			if v.Mean != nil {
				t.row(name, figure, units.Show(v.Mean, format), units.Show(v.P50, format), units.Show(v.P90, format), units.Show(v.P99, format))
				name = ""
			}
		}
		add("request time", step.Summary.TotalMs, units.Millis)
		add("time to first token", step.Summary.TTFTMs, units.Millis)
		add("time between tokens", step.Summary.TPOTMs, units.Millis)
		add("prompt tok/s", step.Summary.PromptTokS, units.Number)
		add("generation tok/s", step.Summary.DecodeTokS, units.Number)
	}
	return t
}

func (s *sheet) spread() {
	if !s.loneLoad() {
		s.add(section{title: "Percentiles", detail: true, table: s.spreadOf(s.run.Steps)})
	}
	replies := table{keys: 1, prose: true, heads: []string{"Step", "Start of the reply"}}
	for _, step := range s.run.Steps {
		if i := slices.IndexFunc(step.Requests, func(r record.Request) bool { return r.Reply != "" }); i >= 0 {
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
			failures = append(failures, s.about(step)+": "+units.Plural(len(messages)-3, "more message")+", in the JSON")
		}
		for _, note := range step.Notes {
			if note.Code != "skipped" { // it is a limitation too
				notes = append(notes, s.about(step)+": "+note.Message)
			}
		}
	}
	s.add(section{title: "Failed requests", list: failures})
	for _, setup := range s.run.Setups {
		// The heading may have said it all.
		if setup.Error != nil && (len(setup.LogTail) > 0 || len(s.run.Setups) > 1 || !strings.HasSuffix(maybe.Value(s.run.Error), *setup.Error)) {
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

// setups says once what all subjects share.
func (s *sheet) setups() {
	var all [][]compare.Fact
	for _, setup := range s.run.Setups {
		facts := compare.Facts(setup)
		if flags := cmp.Or(setup.Command, strings.Join(setup.Flags, " ")); flags != "" {
			facts = append(facts, compare.Fact{Name: "flags", Value: flags})
		}
		all = append(all, facts)
	}
	t, own := table{keys: 2, prose: true, heads: []string{"Subject", "What", "Value"}}, table{}
	shared := func(fact compare.Fact) bool {
		rival := func(f compare.Fact) bool { return f.Name == fact.Name && f != fact }
		for i, other := range all {
			// One that never started has no model, and lacks most facts.
			if slices.ContainsFunc(other, rival) || s.run.Setups[i].Model != "" && !slices.Contains(other, fact) {
				return false
			}
		}
		return true
	}
	for i, facts := range all {
		for _, fact := range facts {
			if !shared(fact) {
				own.row(s.names.of(s.run.Setups[i].Subject), fact.Name, fact.Value)
			} else if !slices.ContainsFunc(t.rows, func(row []string) bool { return row[1] == fact.Name }) {
				t.row("", fact.Name, fact.Value)
			}
		}
	}
	t.rows = append(t.rows, own.rows...)
	s.add(section{title: "Set-up", detail: true, table: t})
}
