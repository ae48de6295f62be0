package ui

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// The smallest and the largest screen that is drawn.
const (
	minWidth, minHeight = 60, 16
	maxWidth, maxHeight = 1000, 500
)

// leastBody is the height that a view keeps beside a sweep's panel.
const leastBody = 8

// screen is the frame, and where its parts lie, for the mouse.
type screen struct {
	frame                    string
	size, tabs, banner, body draw.Rect
}

// compose lays the screen out and draws it, once after each change. View then has only to hand it over.
func (m *model) compose() {
	size := m.screen.size
	m.screen = screen{size: size}
	if size.W < minWidth || size.H < minHeight {
		text := fmt.Sprintf("llmtop needs %d×%d; this terminal is %d×%d.", minWidth, minHeight, size.W, size.H)
		m.env.Canvas.Centre(m.env.Canvas.Reset(size.W, size.H), draw.Wrap(size.W, nil, draw.Plain, text)...)
		m.setFrame(m.env.Canvas.Render(m.env.Theme))
		return
	}
	room := size
	banner, urgency := m.banner(size.W - 2)
	room.CutTop(1)
	m.screen.tabs = room.CutTop(1)
	m.screen.banner = room.CutTop(len(banner))
	notice := m.noticeRows(size.W - 2)
	room.CutBottom(max(1, len(notice)))
	sweep := ""
	if m.showsSweep() {
		sweep = m.sweep.panel.Draw(m.env, size.W, min(room.H/2, room.H-leastBody))
		room.CutBottom(strings.Count(sweep, "\n") + 1)
	}
	m.screen.body = room
	m.body().Arrange(room.W, room.H)

	parts := []string{m.header(banner, urgency), m.body().View()}
	if sweep != "" {
		parts = append(parts, sweep)
	}
	frame := strings.Join(append(parts, m.footerView(notice)), "\n")
	if m.popup != nil {
		frame = m.env.Overlay(frame, m.popup.Box(m.env, size.W, size.H), size.W, size.H)
	}
	m.setFrame(frame)
}

func (m *model) setFrame(frame string) {
	if m.env.Theme.ASCII {
		frame = draw.ToASCII(frame)
	}
	m.screen.frame = frame
}

// point gives the mouse to what lies under it.
func (m *model) point(msg tea.Msg) tea.Cmd {
	var p view.Pointer
	var mouse tea.Mouse
	switch msg := msg.(type) {
	case tea.MouseClickMsg:
		mouse = msg.Mouse()
	case tea.MouseWheelMsg:
		mouse = msg.Mouse()
	case tea.MouseMotionMsg:
		mouse, p.Drag = msg.Mouse(), true
	}
	switch mouse.Button {
	case tea.MouseLeft:
	case tea.MouseWheelUp:
		p.Wheel = -1
	case tea.MouseWheelDown:
		p.Wheel = 1
	default:
		return nil
	}
	switch {
	case m.popup != nil:
	case m.screen.body.Has(mouse.X, mouse.Y):
		p.X, p.Y = mouse.X, mouse.Y-m.screen.body.Y
		return m.body().Point(p)
	case !p.Click():
	case m.screen.banner.Has(mouse.X, mouse.Y) && m.alarmed():
		return m.openAlarm()
	default:
		for t, place := range tabPlaces(m.screen.tabs) {
			if place.Has(mouse.X, mouse.Y) {
				return m.show(tab(t))
			}
		}
	}
	return nil
}
