package ui

import (
	"fmt"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
)

func subjectName(s record.Subject) string {
	return shorten(strings.TrimSpace(s.Model+" "+s.Variant), 28)
}

// stepLines is a table of a run's steps, with a bar for each one's throughput.
func stepLines(run *record.Run, w int) []line {
	if len(run.Steps) == 0 {
		return nil
	}
	g := grid{text: 2, titles: []string{"MODEL", "STEP", "USERS", "PROMPT", "EACH TOK/S", "ALL TOK/S", "FIRST TOKEN", "P90", "PROMPT/S", "OF CEILING"}}
	most := 0.0
	for _, step := range run.Steps {
		s, name := &step.Summary, ""
		if len(run.Setups) > 1 {
			name = subjectName(step.Subject)
		}
		users := unknown
		if step.Concurrency > 0 {
			users = whole(float64(step.Concurrency))
		}
		most = max(most, maybe.Or(s.ThroughputTokS, 0))
		g.rows = append(g.rows, []span{
			{plain, name}, {plain, step.Name}, {plain, users}, {dim, figure(step.PromptTokens, whole)},
			{strong, figure(s.DecodeTokS.Mean, rate)}, {strong, figure(s.ThroughputTokS, rate)},
			{plain, figure(s.TTFTMs.P50, millis)}, {dim, figure(s.TTFTMs.P90, millis)},
			{plain, figure(s.PromptTokS.Mean, rate)}, {plain, figure(s.CeilingUsed, fraction)},
		})
	}
	lines := g.lines(w - 12)
	room := w - lines[0].width() - columnGap
	for i, step := range run.Steps {
		mark := "  "
		if len(step.Notes) > 0 {
			mark = "* "
		}
		l := lines[i+1].add(warn, mark)
		switch s := &step.Summary; {
		case step.Skipped != nil:
			l = l.add(warn, "skipped: "+*step.Skipped)
		case s.Failed > 0:
			l = l.add(bad, fmt.Sprintf("%d failed", s.Failed))
		case s.ThroughputTokS != nil:
			l = append(l, meter(min(room, 60), *s.ThroughputTokS/most, promptHue)[0])
		}
		lines[i+1] = l
	}
	return lines
}

// outcome is a run's verdicts and errors.
func outcome(run *record.Run, w int) (lines []line) {
	for _, s := range run.Setups {
		name := ""
		if len(run.Setups) > 1 {
			name = subjectName(s.Subject) + ": "
		}
		if s.Verdict != nil {
			lines = append(lines, wrap(w, say(promptHue, "▸ "), plain, name+s.Verdict.Message)...)
		}
		if s.Error != nil && *s.Error != maybe.Or(run.Error, "") {
			lines = append(lines, wrap(w, say(bad, "× "), plain, name+*s.Error)...)
		}
	}
	if run.Error != nil {
		lines = append(lines, wrap(w, say(bad, "× "), plain, *run.Error)...)
	}
	return lines
}

func statusCell(run *record.Run) line {
	switch run.Status {
	case record.Done:
		return say(good, string(run.Status))
	case record.Failed:
		return say(bad, string(run.Status))
	}
	return say(warn, string(run.Status))
}
