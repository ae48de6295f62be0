package view

import (
	"bytes"
	"io"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
	"llmtop/internal/ui/draw"
)

// RunStore is the saved runs. Its functions block.
type RunStore struct {
	// List gives the outlines of the runs, newest first, and the files that do not open.
	List func() ([]record.Run, []error)
	// Open reads a run whole.
	Open func(id string) (record.Run, error)
	// Save writes a report to a new file of about that name, and returns its path.
	Save func(name string, report []byte) (path string, err error)
}

func (s RunStore) openAll(ids []string) ([]record.Run, error) {
	runs := make([]record.Run, len(ids))
	for i, id := range ids {
		run, err := s.Open(id)
		if err != nil {
			return nil, err
		}
		runs[i] = run
	}
	return runs, nil
}

// writeReport writes one run, or how the later of several differ from the first.
func writeReport(w io.Writer, runs []record.Run, format report.Format, width int) error {
	switch {
	case len(runs) > 1:
		return report.Comparison(w, compare.Runs(runs, nil), format, width)
	case format == "text":
		return report.Text(w, runs[0], width)
	}
	return report.Run(w, runs[0], format, width)
}

// OpenReport shows a run's report, or with two ids a comparison.
func (e *Env) OpenReport(store RunStore, ids ...string) tea.Cmd {
	title := "run"
	if len(ids) > 1 {
		title = "comparison"
	}
	return e.Job(func() Result {
		runs, err := store.openAll(ids)
		return func() tea.Cmd {
			if err != nil {
				e.Fail("no report", err)
				return nil
			}
			var rows []string
			drawnWidth := 0
			page := e.newTextPage(title, func(width int) []string {
				if width != drawnWidth {
					rows, drawnWidth = e.Theme.RenderAll(reportLines(runs, width)), width
				}
				return rows
			})
			page.actions = func() []Action { return e.saving(store, ids...) }
			e.Open(page)
			return nil
		}
	})
}

// reportLines colour a report by its shape: what begins a paragraph at the margin is a heading, and blocks are bars.
func reportLines(runs []record.Run, width int) []draw.Line {
	var text strings.Builder
	_ = writeReport(&text, runs, "text", width) // a Builder takes all that it is given
	var lines []draw.Line
	previous := ""
	for _, row := range rowsOf(text.String()) {
		bar := strings.IndexFunc(row, func(r rune) bool { return r >= '█' && r <= '▏' })
		switch {
		case previous == "" && !strings.HasPrefix(row, " "):
			lines = append(lines, draw.Say(draw.Accent, row))
		case bar >= 0:
			lines = append(lines, draw.Say(draw.Plain, row[:bar]).Add(draw.Prompt.Shade(1), row[bar:]))
		default:
			lines = append(lines, draw.Say(draw.Plain, row))
		}
		previous = row
	}
	return lines
}

// saving is the action that saves a report as HTML, where that can be done.
func (e *Env) saving(store RunStore, ids ...string) []Action {
	if store.Save == nil {
		return nil
	}
	save := func() (string, error) {
		runs, err := store.openAll(ids)
		if err != nil {
			return "", err
		}
		var page bytes.Buffer
		if err := writeReport(&page, runs, "html", widestPage); err != nil {
			return "", err
		}
		return store.Save("llmtop-"+strings.Join(ids, "-vs-")+".html", page.Bytes())
	}
	return []Action{Start(KeySave, "save", func() tea.Cmd {
		return e.Job(func() Result {
			path, err := save()
			return func() tea.Cmd {
				if err != nil {
					e.Fail("not saved", err)
				} else {
					e.Tell(draw.Good, "Saved as "+path)
				}
				return nil
			}
		})
	})}
}
