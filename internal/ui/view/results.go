package view

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

func subjectName(s record.Subject) string {
	return draw.Shorten(strings.TrimSpace(s.Model+" "+s.Variant), 28)
}

// stepRows are a table of a run's steps, with a bar for each one's throughput.
func (e *Env) stepRows(run *record.Run, width int) []string {
	if len(run.Steps) == 0 {
		return nil
	}
	figures := []string{"USERS", "PROMPT", "EACH TOK/S", "ALL TOK/S", "FIRST TOKEN", "P90", "PROMPT/S", "OF CEILING"}
	g := grid{titles: append([]string{"MODEL", "STEP"}, figures...), figures: figures}
	most := 0.0
	for _, step := range run.Steps {
		s, name := &step.Summary, ""
		if len(run.Setups) > 1 {
			name = subjectName(step.Subject)
		}
		most = max(most, maybe.Or(s.ThroughputTokS, 0))
		g.rows = append(g.rows, []draw.Span{
			cell(draw.Plain, name),
			cell(draw.Plain, step.Name),
			cell(draw.Plain, format.Figure(maybe.NonZero(step.Concurrency), format.Whole)),
			cell(draw.Dim, format.Figure(step.PromptTokens, format.Whole)),
			cell(draw.Strong, format.Figure(s.DecodeTokS.Mean, format.Rate)),
			cell(draw.Strong, format.Figure(s.ThroughputTokS, format.Rate)),
			cell(draw.Plain, format.Figure(s.TTFTMs.P50, format.Millis)),
			cell(draw.Dim, format.Figure(s.TTFTMs.P90, format.Millis)),
			cell(draw.Plain, format.Figure(s.PromptTokS.Mean, format.Rate)),
			cell(draw.Plain, format.Figure(s.CeilingUsed, format.Fraction)),
		})
	}
	const leastBar = 12
	rows := g.render(e.Theme, width-leastBar)
	for i := 1; i < len(rows); i++ {
		room := width - lipgloss.Width(rows[i]) - 3
		rows[i] += e.Theme.Render(stepEnd(&run.Steps[i-1], most, min(room, 60)))
	}
	return rows
}

// stepEnd follows a step's figures: a mark if it has a note, and its bar or what went wrong.
func stepEnd(step *record.Step, most float64, bar int) draw.Line {
	line := draw.Say(draw.Warn, "   ")
	if len(step.Notes) > 0 {
		line[0].Text = " * "
	}
	s := &step.Summary
	switch {
	case step.Skipped != nil:
		return line.Add(draw.Warn, "skipped: "+*step.Skipped)
	case s.Failed > 0:
		return line.Add(draw.Bad, fmt.Sprintf("%d failed", s.Failed))
	case s.ThroughputTokS != nil:
		return append(line, draw.Stack(bar, most, draw.Part{Ink: draw.Prompt.Shade(1), Size: *s.ThroughputTokS, Glyph: draw.Block})...)
	}
	return line
}

// outcome is a run's verdicts and errors.
func outcome(run *record.Run, width int) []draw.Line {
	var lines []draw.Line
	say := func(ink draw.Ink, bullet, text string) {
		lines = append(lines, draw.Wrap(width, draw.Say(ink, bullet), draw.Plain, text)...)
	}
	for _, s := range run.Setups {
		name := ""
		if len(run.Setups) > 1 {
			name = subjectName(s.Subject) + ": "
		}
		if s.Verdict != nil {
			say(draw.Prompt, "▸ ", name+s.Verdict.Message)
		}
		if s.Error != nil && !strings.HasSuffix(maybe.Value(run.Error), *s.Error) {
			say(draw.Bad, "× ", name+*s.Error)
		}
	}
	if run.Error != nil {
		say(draw.Bad, "× ", *run.Error)
	}
	if slices.ContainsFunc(run.Steps, func(step record.Step) bool { return len(step.Notes) > 0 }) {
		say(draw.Warn, "* ", "The report has a note on this step.")
	}
	return lines
}

func statusCell(run *record.Run) draw.Span {
	switch run.Status {
	case record.Done:
		return cell(draw.Good, string(run.Status))
	case record.Failed:
		return cell(draw.Bad, string(run.Status))
	}
	return cell(draw.Warn, string(run.Status))
}
