package ui

import (
	"fmt"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

func (m *model) alarmed() bool { return len(m.scene.Events.Alarms) > 0 }

// banner is of a death, or else of memory that is growing toward one, for as long as it does.
func (m *model) banner(width int) ([]draw.Line, draw.Paper) {
	if m.page != nil && m.page.OfEvent { // over another's page it would read as part of it
		return nil, draw.Blank
	}
	if m.alarmed() {
		return m.alarmLines(width), draw.Alarm
	}
	for _, s := range m.scene.Shown.Servers {
		for _, note := range s.Notes {
			if note.Code == sample.NoteMemoryGrowing {
				return draw.AtMost(2, draw.Wrap(width, draw.Say(draw.Strong, "MEMORY  "), draw.Plain, s.Name+": "+note.Message)), draw.Caution
			}
		}
	}
	return nil, draw.Blank
}

// alarmLines tell of the newest death that was not dismissed.
func (m *model) alarmLines(width int) []draw.Line {
	alarms, now := m.scene.Events.Alarms, m.scene.Now()
	e := &alarms[len(alarms)-1]
	when := format.Clock(e.Time, now)
	if e.PostMortem != nil && e.PostMortem.Earliest != nil {
		when = "between " + format.Clock(*e.PostMortem.Earliest, now) + " and " + when
	}
	if e.Time.Before(m.scene.Began) {
		when += ", before llmtop started"
	}
	if len(alarms) > 1 {
		when += fmt.Sprintf(" (and %d earlier)", len(alarms)-1)
	}
	return draw.AtMost(3, draw.Wrap(width, draw.Say(draw.Strong, view.KindLabel(e)+"  "), draw.Plain, when+"  "+m.env.Sentence(e)))
}

// openAlarm shows the newest death. Having been read, it leaves the banner.
func (m *model) openAlarm() tea.Cmd {
	alarms := m.scene.Events.Alarms
	m.env.OpenEvent(alarms[len(alarms)-1])
	return m.dismiss(1)
}

func (m *model) dismissAll() tea.Cmd { return m.dismiss(len(m.scene.Events.Alarms)) }

func (m *model) dismiss(n int) tea.Cmd {
	dismissed := m.scene.Events.Dismiss(n)
	if m.options.Dismiss == nil {
		return nil
	}
	return m.Job(func() view.Result {
		err := m.options.Dismiss(dismissed)
		return func() tea.Cmd {
			if err != nil {
				m.Tell(draw.Warn, "The banner may come back at the next start: "+err.Error())
			}
			return nil
		}
	})
}
