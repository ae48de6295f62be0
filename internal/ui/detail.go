package ui

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor/timeline"
)

// detail is a stretch of the past read again from the recordings, where the timeline has grown coarse.
type detail struct {
	from, to time.Time
	line     *timeline.Timeline
}

// wantedDetail is the stretch to read for the window, if it is too old for its zoom and is not at hand.
func (m *model) wantedDetail() (d detail, wanted bool) {
	w := &m.window
	from := w.end.Add(-w.span())
	if !w.scrolled() || timeline.Resolution(m.latest.Time.Sub(from)) <= w.step() ||
		!from.Before(m.detail.from) && !w.end.After(m.detail.to) && timeline.Resolution(m.detail.to.Sub(from)) <= w.step() {
		return d, false
	}
	margin := w.span() / 2
	if timeline.Resolution(w.span()+2*margin) > w.step() {
		margin = 0
	}
	return detail{from: from.Add(-margin), to: w.end.Add(margin)}, w.span() <= 2*time.Hour
}

// fetchDetail reads one stretch at a time, and looks again when it has come.
func (m *model) fetchDetail() tea.Cmd {
	d, wanted := m.wantedDetail()
	if !wanted || m.loading || m.options.Detail == nil {
		return nil
	}
	m.loading = true
	window := m.window
	return m.job(func() result {
		var err error
		d.line, err = m.options.Detail(m.ctx, d.from, d.to)
		return func(m *model) tea.Cmd {
			if m.detail, m.loading = d, false; err != nil {
				m.tell(warn, "This stretch is shown coarsely: "+err.Error())
			}
			if m.window == window {
				return nil
			}
			return m.fetchDetail()
		}
	})
}
