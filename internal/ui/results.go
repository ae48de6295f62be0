package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/bench/record"
)

// grid lines up cells under titles. It leaves out columns in which nothing is
// known, and then those from the right that do not fit.
type grid struct {
	titles []string
	// text is how many of the first columns are aligned left.
	text int
	rows [][]span
}

func (g *grid) lines(w int) []line {
	lines := make([]line, 1+len(g.rows))
	for i, title := range g.titles {
		widest, known := width(title), false
		for _, row := range g.rows {
			widest, known = max(widest, width(row[i].text)), known || row[i].text != unknown && row[i].text != ""
		}
		if !known || widest > w {
			continue
		}
		w -= widest + columnGap
		pad := padLeft
		if i < g.text {
			pad = padRight
		}
		lines[0] = lines[0].add(faint, pad(title, widest)).add(plain, "  ")
		for y, row := range g.rows {
			lines[y+1] = lines[y+1].add(row[i].ink, pad(row[i].text, widest)).add(plain, "  ")
		}
	}
	for y, l := range lines {
		lines[y] = l[:max(0, len(l)-1)]
	}
	return lines
}

// shorten cuts a name to w cells.
func shorten(s string, w int) string { return ansi.Truncate(s, w, "…") }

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
		most = max(most, or(s.ThroughputTokS, 0))
		g.rows = append(g.rows, []span{
			{plain, name}, {plain, step.Name}, {plain, whole(float64(step.Concurrency))}, {dim, figure(step.PromptTokens, whole)},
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
		if s.Error != nil && *s.Error != or(run.Error, "") {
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

func rankLines(ranking []record.Rank, w int) []line {
	if len(ranking) == 0 {
		return nil
	}
	g := grid{text: 2, titles: []string{"RANK", "MODEL", "SCORE", "TOK/S", "FIRST TOKEN", "LOAD", "SIZE", "PEAK MEMORY", "ON GPU"}}
	for _, r := range ranking {
		g.rows = append(g.rows, []span{
			{plain, figure(r.Rank, whole)}, {plain, subjectName(r.Subject)}, {strong, figure(r.Score, whole)}, {plain, figure(r.DecodeTokS, rate)},
			{plain, figure(r.TTFTMs, millis)}, {plain, figure(r.LoadMs, millis)}, {plain, figure(r.ModelBytes, size)},
			{plain, figure(r.PeakMemoryBytes, size)}, {plain, figure(r.GPUShare, fraction)},
		})
	}
	return append([]line{nil, say(accent, "Ranking")}, g.lines(w)...)
}

func setupLines(s *record.Setup, w int) []line {
	var hardware []string
	if h := s.Hardware; h != nil {
		hardware = append(present(or(h.CPU, ""), fmt.Sprintf("%d cores", h.Cores), figure(h.MemoryBytes, size)), h.GPUs...)
	}
	return append([]line{nil, say(accent, subjectName(s.Subject)).add(dim, " on "+s.ServerID)}, listEntries(w, entries(
		entry{"engine", s.Engine + " " + or(s.Version, "")},
		entry{"weights", strings.Join(present(figure(s.ModelBytes, size), or(s.Quant, "")), " ")},
		entry{"context", figure(s.ContextTokens, contextSize)},
		entry{"slots", figure(s.Slots, whole)},
		entry{"on GPU", figure(s.GPUShare, fraction)},
		entry{"flags", strings.Join(s.Flags, " ")},
		entry{"hardware", strings.Join(hardware, ", ")},
	))...)
}

// present leaves out what is unknown.
func present(all ...string) []string {
	return slices.DeleteFunc(all, func(s string) bool { return s == "" || s == unknown })
}

func (m *model) openRun(run record.Run) {
	m.open(page{title: "run " + run.ID, lines: func(w int) []line {
		lines := []line{fit(w, " · ", say(strong, run.Preset), statusCell(&run), say(dim, clock(run.Started, m.shown.Time))), nil}
		lines = slices.Concat(lines, stepLines(&run, w), []line{nil}, outcome(&run, w), rankLines(run.Ranking, w))
		var notes, limitations []string
		for _, step := range run.Steps {
			for _, n := range step.Notes {
				notes = append(notes, n.Message)
			}
			if step.Skipped != nil {
				limitations = append(limitations, *step.Skipped)
			}
		}
		for _, n := range run.Limitations {
			limitations = append(limitations, n.Message)
		}
		lines = append(lines, section(w, "Notes on the marked steps", "* ", plain, slices.Compact(notes))...)
		lines = append(lines, section(w, "Limitations", "· ", plain, slices.Compact(limitations))...)
		for i := range run.Setups {
			lines = append(lines, setupLines(&run.Setups[i], w)...)
		}
		for i := range run.Events {
			if isDeath(&run.Events[i]) {
				lines = append(append(lines, nil), m.eventPage(&run.Events[i], w)...)
			}
		}
		return append(lines, nil, say(faint, "llmtop report "+run.ID+" prints it in full."))
	}})
}
