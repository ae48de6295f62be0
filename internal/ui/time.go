package ui

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// playback is how a recording is being played.
type playback struct {
	speed float64
	// sought is where it was last sent, until it is there: quick presses add up.
	sought time.Time
}

// timeActions move through a recording, or through the charts' past.
func (m *model) timeActions() []view.Action {
	var actions []view.Action
	charts := m.tab <= gpusTab
	if m.options.Player != nil {
		actions = append(actions,
			view.On(view.KeyPause, "pause", m.pause),
			view.Action{Key: view.KeyTime, Word: "seek", Do: m.seek},
			view.On(view.KeySlower, "speed", func() { m.changeSpeed(-1) }),
			view.On(view.KeyFaster, "", func() { m.changeSpeed(1) }))
	}
	if !charts {
		return append(actions, view.On(view.KeyPause, "", m.pause))
	}
	return append(actions,
		view.On(view.KeyZoomIn, "zoom", func() { m.scene.Zoom(-1) }),
		view.On(view.KeyZoomOut, "", func() { m.scene.Zoom(1) }),
		view.Action{Key: view.KeyTime, Word: "past", Do: m.scroll},
		view.On(view.KeyPause, "pause", m.pause))
}

func (m *model) scroll(k tea.KeyPressMsg) tea.Cmd {
	columns, far := view.Sideways(k)
	if far {
		columns *= max(1, m.scene.Window.Columns/4)
	}
	m.scene.Scroll(columns)
	return nil
}

func (m *model) pause() {
	m.scene.SetPaused(!m.scene.Paused)
	if m.options.Player != nil {
		m.options.Player.SetPaused(m.scene.Paused)
	}
}

func (m *model) seek(k tea.KeyPressMsg) tea.Cmd {
	direction, far := view.Sideways(k)
	by := 10 * time.Second
	if far {
		first, last := m.options.Player.Span()
		by = max(by, last.Sub(first)/10)
	}
	if m.playback.sought.IsZero() {
		m.playback.sought = m.scene.Now()
	}
	m.playback.sought = m.playback.sought.Add(by * time.Duration(direction))
	m.options.Player.Seek(m.playback.sought)
	m.scene.Follow()
	return nil
}

func (m *model) changeSpeed(direction int) {
	speeds := []float64{0.25, 0.5, 1, 2, 4, 8, 16, 60, 240}
	at, listed := slices.BinarySearch(speeds, m.playback.speed)
	if listed || direction < 0 {
		at += direction
	}
	if at >= 0 && at < len(speeds) {
		m.playback.speed = speeds[at]
	}
	m.options.Player.SetSpeed(m.playback.speed)
}

// playhead shows the day of a recording, and how far it has played.
func (m *model) playhead(width int) draw.Line {
	now := m.scene.Now()
	if m.options.Player == nil || now.IsZero() {
		return nil
	}
	first, last := m.options.Player.Span()
	day := draw.Say(draw.Dim, now.Local().Format("Jan 2 "))
	if !now.Before(last) {
		return day.Add(draw.Ceiling, "the end")
	}
	return append(day, draw.Meter(width-day.Width(), float64(now.Sub(first))/float64(last.Sub(first)), draw.Ceiling)...)
}

// fetchDetail reads one stretch of the past at a time, and looks again when it has come.
func (m *model) fetchDetail() tea.Cmd {
	detail, wanted := m.scene.WantedDetail()
	if !wanted || m.readingDetail || m.options.Detail == nil {
		return nil
	}
	m.readingDetail = true
	window := m.scene.Window
	return m.Job(func() view.Result {
		line, err := m.options.Detail(m.ctx, detail.From, detail.To)
		return func() tea.Cmd {
			detail.Timeline = line
			m.scene.Detail, m.readingDetail = detail, false
			if err != nil {
				m.Tell(draw.Warn, "This stretch is shown coarsely: "+err.Error())
			}
			if m.scene.Window == window {
				return nil
			}
			return m.fetchDetail()
		}
	})
}
