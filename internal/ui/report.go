package ui

import (
	"strings"

	tea "charm.land/bubbletea/v2"
)

func (m *model) openRun(id string) tea.Cmd {
	width := pageWidth(m.width)
	return m.job(func() result {
		text, err := m.options.Report(id, width)
		return func(m *model) tea.Cmd {
			if err != nil {
				m.fail("no report", err)
			} else {
				lines := reportLines(text)
				m.open(page{title: "run", lines: func(int) []line { return lines }})
			}
			return nil
		}
	})
}

// reportLines colours a report's title, headings and bars.
func reportLines(text string) (lines []line) {
	last := ""
	for row := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		switch bar := strings.IndexFunc(row, func(r rune) bool { return r >= '█' && r <= '▏' }); {
		case last == "" && !strings.HasPrefix(row, " "):
			lines = append(lines, say(accent, row))
		case bar >= 0:
			lines = append(lines, say(plain, row[:bar]).add(promptHue, strings.Repeat("━", width(row[bar:]))))
		default:
			lines = append(lines, say(plain, row))
		}
		last = row
	}
	return lines
}
