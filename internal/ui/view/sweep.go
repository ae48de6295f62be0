package view

import (
	"slices"

	"charm.land/bubbles/v2/progress"

	"llmtop/internal/bench"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// SweepPanel shows a sweep, from its key until its results are closed.
type SweepPanel struct {
	bench.Progress
	Cancelled, Ended bool
	Err              error
}

// Draw gives the panel in at most some rows.
func (s *SweepPanel) Draw(e *Env, width, most int) string {
	inside := width - 4
	steps := e.stepRows(&s.Run, inside)
	foot := s.foot(e, inside)
	height := len(steps) + len(foot)
	if !s.Ended && s.Run.Preset != "load" { // there is room for the steps to come; a load test has one, at its end
		height = max(len(steps), 5) + len(foot)
	}
	height = max(1, min(height, most-2))
	foot = foot[:min(len(foot), max(1, height-2))]
	room := height - len(foot)
	switch {
	case len(steps) > room: // the heading stays, over the newest steps
		steps = slices.Delete(steps, min(1, room), len(steps)-max(room-1, 0))
	case len(steps) == 0 && room > 0 && !s.Ended:
		steps = []string{e.Theme.Render(draw.Say(draw.Faint, "Each step's figures appear here as it ends."))}
	}
	rows := slices.Concat(steps, make([]string, room-len(steps)), foot)

	facts := draw.Say(draw.Plain, s.Run.Preset)
	if s.Ended {
		facts = draw.Fit(inside-10, " · ", facts, draw.Line{statusCell(&s.Run)}, draw.Say(draw.Faint, s.Run.ID))
	}
	return e.boxed(width, draw.Prompt, "sweep", facts, exactly(rows, inside, height))
}

// foot stands under the steps: the progress, or at the end the verdict.
func (s *SweepPanel) foot(e *Env, width int) []string {
	if s.Ended {
		lines := outcome(&s.Run, width)
		if s.Err != nil && s.Run.Error == nil {
			lines = append(lines, draw.Wrap(width, draw.Say(draw.Bad, "× "), draw.Plain, s.Err.Error())...)
		}
		return e.Theme.RenderAll(lines)
	}
	doing := s.doing()
	// The bar has one of two lengths, so that it holds still as the counts grow.
	length := min(width/3, 40)
	if length+doing.Width()+2 > width {
		length = width/8 + 5
	}
	bar := progress.New(progress.WithWidth(length), progress.WithFillCharacters('■', '·'))
	bar.FullColor, bar.EmptyColor = e.Theme.Color(draw.Prompt.Shade(1)), e.Theme.Color(draw.Border)
	return []string{bar.ViewAs(s.Fraction) + "  " + e.Theme.Render(doing)}
}

// doing is the step under way, and how many of its requests have ended.
func (s *SweepPanel) doing() draw.Line {
	if s.Cancelled {
		return draw.Say(draw.Dim, "cancelling, and putting back what was changed")
	}
	line := draw.Say(draw.Dim, s.Doing)
	if s.Done > 0 {
		line = append(line.Add(draw.Faint, " · "), fact("", format.Whole(float64(s.Done-s.Failed)), " done")...)
	}
	if s.Failed > 0 {
		line = line.Add(draw.Faint, " · ").Add(draw.Bad, format.Whole(float64(s.Failed))+" failed")
	}
	return line
}
