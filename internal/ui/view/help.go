package view

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/help"
	"charm.land/bubbles/v2/key"
	"charm.land/lipgloss/v2"

	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// Help is bubbles' help in the theme's colours.
func Help(theme *draw.Theme) help.Model {
	h := help.New()
	keys, faint := theme.Style(draw.Accent), theme.Style(draw.Faint)
	h.ShortSeparator = "  "
	h.Styles = help.Styles{
		Ellipsis: faint, ShortKey: keys, ShortDesc: theme.Style(draw.Dim), FullKey: keys.Width(6), FullDesc: theme.Style(draw.Plain),
	}
	return h
}

type topic struct {
	heading string
	keys    []key.Binding
}

var topics = []topic{
	{"Look around", []key.Binding{KeyView, KeyMove, KeyOpen, KeySort, KeyFilter, KeyZoomIn, KeyTime, KeyPause, KeySlower, KeyMouse, KeyEscape, KeyQuit}},
	{"Find out", []key.Binding{KeyInfo, KeyLog, KeyAskNow, KeyWhy, KeyFit, KeyGoTo, KeyRoutine, KeyDismiss}},
	{"Measure", []key.Binding{KeySweep, KeyCustom, KeyMeasure, KeyCompare, KeySave}},
}

var marks = []draw.Line{
	draw.Say(draw.Plain, format.Unknown+"      ").Add(draw.Dim, "not known: i says why"),
	draw.Say(draw.Plain, "~      ").Add(draw.Dim, "an estimate"),
	draw.Say(draw.Ceiling, "╌╌╌    ").Add(draw.Dim, "ceiling: all bandwidth in use"),
	draw.Say(draw.Prompt, "━━━    ").Add(draw.Dim, "llmtop's own load"),
}

// HelpTitle tells the help from other pages.
const HelpTitle = "help"

// HelpPage lists the keys, but for those that can never work on this screen.
func (e *Env) HelpPage(without []key.Binding) *Page {
	const columnWidth = 38
	var rows []string
	var drawnFor *draw.Theme
	drawnWidth := 0
	return e.newTextPage(HelpTitle, func(width int) []string {
		if drawnFor == e.Theme && drawnWidth == width {
			return rows
		}
		var blocks []string
		for _, t := range topics {
			keys := slices.DeleteFunc(slices.Clone(t.keys), func(k key.Binding) bool {
				return slices.ContainsFunc(without, func(w key.Binding) bool { return w.Help() == k.Help() })
			})
			block := ""
			if len(keys) > 0 {
				block = e.Theme.Style(draw.Strong).Render(t.heading) + "\n" + Help(e.Theme).FullHelpView([][]key.Binding{keys}) + "\n\n"
			}
			blocks = append(blocks, block)
		}
		left := blocks[0] + e.Theme.Style(draw.Strong).Render("Marks") + "\n" + strings.Join(e.Theme.RenderAll(marks), "\n")
		right := strings.TrimSpace(blocks[1] + blocks[2])
		text := left + "\n\n" + right
		if width >= 2*columnWidth {
			text = lipgloss.JoinHorizontal(lipgloss.Top, lipgloss.NewStyle().Width(min(width/2, columnWidth+8)).Render(left), right)
		}
		rows, drawnFor, drawnWidth = rowsOf(text), e.Theme, width
		return rows
	})
}
