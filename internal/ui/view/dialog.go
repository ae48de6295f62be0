package view

import (
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/ui/draw"
)

// Popup is a box over the screen that takes all keys until it is closed.
type Popup interface {
	// Type takes a key or a paste.
	Type(tea.Msg) (cmd tea.Cmd, closed bool)
	// Box draws it, for a screen of some size.
	Box(env *Env, width, height int) string
}

// Dialog is a question, or with no Yes, a message.
type Dialog struct {
	Hue        draw.Ink
	Title      string
	Paragraphs []string
	// Verb says what Yes does.
	Verb string
	Yes  func() tea.Cmd
}

// Type takes only y for yes: Enter is too easily pressed for something else.
func (d *Dialog) Type(msg tea.Msg) (tea.Cmd, bool) {
	k, isKey := msg.(tea.KeyPressMsg)
	if !isKey || d.Yes == nil {
		return nil, isKey
	}
	switch k.String() {
	case "y", "Y":
		return d.Yes(), true
	case "n", "N", "esc", "q":
		return nil, true
	}
	return nil, false
}

// KeyHint is a key and what it does.
func KeyHint(key, word string) draw.Line { return draw.Say(draw.Accent, key).Add(draw.Dim, " "+word) }

// popupWidth is that of a box's text.
func popupWidth(screen int) int { return min(screen-4, 72) - 6 }

// Box implements Popup.
func (d *Dialog) Box(env *Env, width, height int) string {
	width = popupWidth(width)
	var lines []draw.Line
	for _, text := range d.Paragraphs {
		lines = append(append(lines, draw.Wrap(width, nil, draw.Plain, text)...), nil)
	}
	keys := KeyHint("esc", "close")
	if d.Yes != nil {
		keys = draw.Fit(width, "   ", KeyHint("y", d.Verb), KeyHint("n", "cancel"))
	}
	lines = append(draw.AtMost(height-6, lines), keys)
	return env.popup(width, d.Hue, d.Title, env.Theme.RenderAll(lines))
}

func (e *Env) popup(width int, hue draw.Ink, title string, rows []string) string {
	heading := e.Theme.Style(hue).Bold(true).Render(draw.Shorten(draw.Printable(title), width))
	return lipgloss.NewStyle().Border(lipgloss.RoundedBorder()).BorderForeground(e.Theme.Color(hue)).
		Padding(0, 2).Width(width + 6).Render(heading + "\n\n" + strings.Join(rows, "\n"))
}

// Overlay dims a frame, and puts a box in its middle.
func (e *Env) Overlay(frame, box string, width, height int) string {
	rows := strings.Split(ansi.Strip(frame), "\n")
	for i, row := range rows {
		rows[i] = e.Theme.Render(draw.Say(draw.Border, row))
	}
	boxWidth, boxHeight := lipgloss.Size(box)
	return lipgloss.NewCompositor(
		lipgloss.NewLayer(strings.Join(rows, "\n")),
		lipgloss.NewLayer(box).X(max(0, width-boxWidth)/2).Y(max(0, height-boxHeight)/2).Z(1),
	).Render()
}
