package view

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/bubbles/v2/viewport"
	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"llmtop/internal/ui/draw"
)

// widestPage keeps lines short enough to read.
const widestPage = 140

// boxed puts rows that are as wide as a panel's inside into a panel.
func (e *Env) boxed(width int, hue draw.Ink, title string, fact draw.Line, body string) string {
	// lipgloss has no titles in borders, so the top edge is the canvas's.
	edge := e.Canvas.Reset(width, 1)
	edge.H = 2
	e.Canvas.Panel(edge, hue, title, fact)
	sides := lipgloss.NewStyle().Border(lipgloss.RoundedBorder(), false, true, true).
		BorderForeground(e.Theme.Color(hue.Edge())).Padding(0, 1).Width(width)
	return e.Canvas.Render(e.Theme) + "\n" + sides.Render(body)
}

// Page is text that scrolls, over a view.
type Page struct {
	*Env
	Title string
	// OfEvent is set for a page that a banner would seem to be part of.
	OfEvent bool
	// Refresh, if set, is called once a round while the page is open.
	Refresh func() tea.Cmd

	content func(width int) []string
	actions func() []Action
	// follow keeps the end in view as the text grows, unless the user has scrolled up.
	follow bool

	pager viewport.Model
	rows  []string
	// drawn is the page as it was for drawnFor.
	drawn    string
	drawnFor pageState
}

type pageState struct{ width, height, offset int }

// NewPage returns a page whose lines are asked for again after every change.
func (e *Env) NewPage(title string, lines func(width int) []draw.Line) *Page {
	return e.newTextPage(title, func(width int) []string { return e.Theme.RenderAll(lines(width)) })
}

func (e *Env) newTextPage(title string, content func(width int) []string) *Page {
	return &Page{Env: e, Title: title, content: content, pager: viewport.New()}
}

// Arrange implements View. The page is drawn here, and only when it has changed.
func (p *Page) Arrange(width, height int) {
	atEnd := p.pager.AtBottom()
	inside := draw.Rect{W: width, H: height}.Inside()
	p.pager.SetWidth(inside.W)
	p.pager.SetHeight(inside.H)
	rows := p.content(min(inside.W, widestPage))
	changed := !slices.Equal(rows, p.rows)
	if changed {
		p.rows = rows
		p.pager.SetContentLines(slices.Clone(rows))
	}
	following := p.follow && atEnd
	if following || p.pager.PastBottom() {
		p.pager.GotoBottom()
	}
	state := pageState{width, height, p.pager.YOffset()}
	if !changed && state == p.drawnFor {
		return
	}
	var place draw.Line
	if p.scrolls() {
		place = draw.Say(draw.Faint, fmt.Sprintf("lines %d–%d of %d", state.offset+1, state.offset+inside.H, len(rows)))
	}
	p.drawn, p.drawnFor = p.boxed(width, draw.Accent, p.Title, place, p.pager.View()), state
}

func (p *Page) scrolls() bool { return len(p.rows) > p.pager.Height() }

// View implements View.
func (p *Page) View() string { return p.drawn }

// Actions implements View.
func (p *Page) Actions() []Action {
	var actions []Action
	if p.actions != nil {
		actions = p.actions()
	}
	if !p.scrolls() {
		return actions
	}
	return append(actions, Action{KeyMove, "scroll", func(k tea.KeyPressMsg) tea.Cmd {
		p.pager.SetYOffset(p.pager.YOffset() + stride(k, p.pager.Height()))
		return nil
	}})
}

// Point implements View.
func (p *Page) Point(at Pointer) tea.Cmd {
	p.pager.SetYOffset(p.pager.YOffset() + at.Wheel*wheelRows)
	return nil
}

func rowsOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
