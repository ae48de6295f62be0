package ui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
)

func (m *model) openRun(id string) tea.Cmd {
	width := pageWidth(m.width)
	return m.job(func() result {
		run, err := m.options.OpenRun(id)
		if err != nil {
			return func(m *model) tea.Cmd { m.fail("no report", err); return nil }
		}
		lines := reportLines(run, width)
		return func(m *model) tea.Cmd {
			m.open(page{title: "run", lines: func(w int) []line {
				if w != width {
					width, lines = w, reportLines(run, w)
				}
				return lines
			}})
			return nil
		}
	})
}

// reportLines colours a report's title, headings and bars.
func reportLines(run record.Run, w int) (lines []line) {
	var text strings.Builder
	_ = report.Text(&text, run, w) // a Builder takes all that it is given
	last := ""
	for row := range strings.SplitSeq(strings.TrimSuffix(text.String(), "\n"), "\n") {
		switch bar := strings.IndexFunc(row, func(r rune) bool { return r >= '█' && r <= '▏' }); {
		case last == "" && !strings.HasPrefix(row, " "):
			lines = append(lines, say(accent, row))
		case strings.HasPrefix(row, "  Step  "):
			lines = append(lines, say(faint, row))
		case bar >= 0:
			lines = append(lines, say(plain, row[:bar]).add(promptHue, strings.Repeat("━", width(row[bar:]))))
		default:
			lines = append(lines, say(plain, row))
		}
		last = row
	}
	return lines
}
