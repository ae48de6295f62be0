package ui

import (
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func asksToMeasure(n sample.Note) bool {
	return n.Code == sample.NoteNoBandwidth && strings.HasPrefix(n.Message, "Run llmtop bandwidth")
}

func (m *model) awaitsMeasure(s *monitor.Server) bool {
	return m.options.Measure != nil && !measuring(m) && slices.ContainsFunc(s.Notes, asksToMeasure)
}

// notesOf leaves the call to press m for last, as the chart has it too, and out where m does nothing.
func (m *model) notesOf(s *monitor.Server) []sample.Note {
	notes := slices.DeleteFunc(slices.Concat(s.Notes, m.hostOf(s).Notes), asksToMeasure)
	if m.awaitsMeasure(s) {
		notes = append(notes, sample.Note{Code: sample.NoteNoBandwidth, Message: "Press m to measure its ceiling."})
	}
	return notes
}

// adviceLines are what is wrong with the server or what limits it, one hint, and
// the newest event where there is no panel for events.
func (m *model) adviceLines(s *monitor.Server, w int, withEvent bool) []line {
	var parts [][]line
	if s.Problem != nil && !m.neverRead(s) { // else it stands in the chart's place
		parts = append(parts, wrap(w, say(bad, "× "), plain, m.problemOf(s)))
	} else if s.Verdict != nil {
		parts = append(parts, wrap(w, say(ceilingHue, "▸ "), plain, s.Verdict.Message))
	}
	if notes := m.notesOf(s); len(notes) > 0 {
		hint := notes[0].Message
		if len(notes) > 1 {
			hint += fmt.Sprintf(" (%d more: i)", len(notes)-1)
		}
		parts = append(parts, wrap(w, say(faint, "· "), dim, hint))
	}
	var lines []line
	for _, p := range parts {
		lines = append(lines, atMost(2, p)...)
	}
	if withEvent && len(lines) < 3 && len(m.alarms) == 0 && m.hasNews() {
		lines = append(lines, m.eventLines(0, 1)...)
	}
	return lines
}
