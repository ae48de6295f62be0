package view

import (
	"fmt"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// NoteKey names a note on a server, or an event, whatever its words.
type NoteKey struct {
	ServerID string
	Code     sample.NoteCode
	EventID  string
}

// hint is a line under the first view, which the user can dismiss.
type hint struct {
	key    NoteKey
	bullet draw.Line
	text   string
	// urgent ones are shown beside the first of the others.
	urgent bool
}

// newsFor is how long an event stays among the hints.
const newsFor = 10 * time.Minute

func asksToMeasure(n sample.Note) bool { return n.Code == sample.NoteNoBandwidth }

func (e *Env) awaitsMeasure(s *monitor.Server) bool {
	return e.CanMeasure && slices.ContainsFunc(s.Notes, asksToMeasure)
}

// allHints are what limits a server, and then its notes and its host's. The call to measure is last, as the chart has it too.
func (e *Env) allHints(s *monitor.Server) []hint {
	var hints []hint
	if s.Verdict != nil {
		key := NoteKey{ServerID: s.ID, Code: s.Verdict.Code}
		hints = append(hints, hint{key, draw.Say(draw.Ceiling, "▸ "), s.Verdict.Message, true})
	}
	add := func(code sample.NoteCode, text string) {
		hints = append(hints, hint{NoteKey{ServerID: s.ID, Code: code}, draw.Say(draw.Faint, "· "), text, false})
	}
	for _, note := range slices.Concat(s.Notes, e.HostOf(s).Notes) {
		if note.Code == sample.NoteLeftAlone && !e.Recorded {
			note.Message += " Press u to ask it now."
		}
		if !asksToMeasure(note) {
			add(note.Code, note.Message)
		}
	}
	if e.awaitsMeasure(s) {
		add(sample.NoteNoBandwidth, "Press m to measure its ceiling.")
	}
	return hints
}

// news is the server's newest event that matters, if that is recent and has no banner.
func (e *Env) news(s *monitor.Server) []hint {
	for i := range slices.Backward(e.Events.All) {
		event := &e.Events.All[i]
		if e.Now().Sub(event.Time) > newsFor {
			break
		}
		bannered := event.IsDeath() || event.Kind == monitor.MemoryWarning
		if scene.Routine(event) || bannered || maybe.Or(event.ServerID, "") != s.ID {
			continue
		}
		text := gist(event)
		if steps := event.Steps(); len(steps) > 0 {
			text = sentence(text) + " " + steps[0]
		}
		bullet := draw.Say(kindInk(event), KindLabel(event)+repeats(event)+"  ")
		return []hint{{NoteKey{ServerID: s.ID, EventID: event.ID}, bullet, text, true}}
	}
	return nil
}

// hintsOf leaves out those that were dismissed.
func (e *Env) hintsOf(s *monitor.Server) []hint {
	return slices.DeleteFunc(append(e.news(s), e.allHints(s)...), func(h hint) bool { return e.Hidden[h.key] })
}

func (e *Env) hideHint(s *monitor.Server) { e.Hidden[e.hintsOf(s)[0].key] = true }

// adviceLines are what is wrong with a server or what limits it, and one hint.
func (e *Env) adviceLines(s *monitor.Server, width int) []draw.Line {
	var lines []draw.Line
	if s.Problem != nil && !e.neverRead(s) { // else it stands in the chart's place
		lines = draw.AtMost(2, draw.Wrap(width, draw.Say(draw.Bad, "× "), draw.Plain, e.ProblemOf(s)))
	}
	hints := e.hintsOf(s)
	for i, h := range hints {
		if h.urgent {
			lines = append(lines, draw.AtMost(2, draw.Wrap(width, h.bullet, draw.Plain, h.text))...)
			continue
		}
		more := len(hints) - 1 - i
		if more > 0 {
			h.text += fmt.Sprintf(" (%d more: i)", more)
		}
		return append(lines, draw.AtMost(2, draw.Wrap(width, h.bullet, draw.Dim, h.text))...)
	}
	return lines
}
