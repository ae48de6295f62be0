package ui

import (
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/sample"
)

// bannerLines tell of the newest death that was not dismissed.
func (m *model) bannerLines(w int) []line {
	if m.view == pageView && m.page.event != nil { // over another's page it would read as part of it
		return nil
	}
	e := &m.alarms[len(m.alarms)-1]
	what := m.sentence(e)
	when := line{{strong, kindLabel(e)}, {plain, "  " + clock(e.Time, m.shown.Time)}}
	if p := e.PostMortem; p != nil && p.Earliest != nil {
		when[1].text = "  between " + clock(*p.Earliest, m.shown.Time) + " and " + clock(e.Time, m.shown.Time)
	}
	if e.Time.Before(m.began) {
		when = when.add(plain, ", before llmtop started")
	}
	if len(m.alarms) > 1 {
		when = when.add(strong, fmt.Sprintf(" (and %d earlier)", len(m.alarms)-1))
	}
	if one := slices.Concat(when, say(plain, "  "+what)); one.width() <= w {
		return []line{one}
	}
	// Words move up beside the time where that saves a line.
	if room := w - when.width() - 2; width(what) > w {
		if first := wrap(room, nil, plain, what)[0]; first.width() <= room && strings.HasPrefix(what, first[0].text+" ") {
			when, what = append(when.add(plain, "  "), first...), what[len(first[0].text):]
		}
	}
	return append([]line{when}, atMost(2, wrap(w, nil, plain, what))...)
}

// banner is of a death, or else of memory that is growing toward one, for as long as it does.
func (m *model) banner(w int) ([]line, paper) {
	if len(m.alarms) > 0 {
		return m.bannerLines(w), alarm
	}
	for _, s := range m.shown.Servers {
		if i := slices.IndexFunc(s.Notes, func(n sample.Note) bool { return n.Code == sample.NoteMemoryGrowing }); i >= 0 {
			return atMost(2, wrap(w, say(strong, "MEMORY  "), plain, s.Name+": "+s.Notes[i].Message)), caution
		}
	}
	return nil, blank
}

// openAlarm shows the newest death. Having been read, it leaves the banner.
func (m *model) openAlarm(int) {
	last := len(m.alarms) - 1
	m.openEvent(m.alarms[last])
	m.alarms = m.alarms[:last]
}
