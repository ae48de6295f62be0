package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/ui"
)

// progress tells how far a sweep has come.
type progress struct {
	to io.Writer
	// width is zero where a line cannot be written over.
	width int
	// last is the line on the terminal, or else what the sweep was last doing.
	last  string
	shown float64
	// restoring is that of the last progress.
	restoring bool
}

func newProgress(cmd *cobra.Command) *progress {
	p := &progress{to: cmd.ErrOrStderr()}
	if width, ok := terminalWidth(p.to); ok && os.Getenv("TERM") != "dumb" {
		p.to, p.width = ui.ForLocale(p.to), width
	}
	return p
}

// show keeps one line up to date on a terminal. In a log it adds one whenever the
// sweep turns to something else, or has come a tenth further.
func (p *progress) show(now bench.Progress) {
	if now.Restoring && !p.restoring {
		p.clear()
		fmt.Fprintln(p.to, "Putting models back, within --timeout. A second Ctrl-C quits at once, and leaves them as they are then.")
	}
	p.restoring = now.Restoring
	text := fmt.Sprintf("%3.0f%%  %s%s", 100*now.Fraction, now.Doing, requestsEnded(now))
	switch {
	case now.Doing == "" || now.Run.Status != record.Running:
	case p.width > 0:
		const cells = 16
		filled := min(max(int(now.Fraction*cells), 0), cells)
		p.replace(ansi.Truncate(strings.Repeat("━", filled)+strings.Repeat("─", cells-filled)+" "+text, p.width-1, "…"))
	case now.Doing != p.last || now.Fraction >= p.shown+0.1:
		fmt.Fprintln(p.to, text)
		p.last, p.shown = now.Doing, now.Fraction
	}
}

func (p *progress) replace(line string) {
	if p.width > 0 && line != p.last {
		fmt.Fprint(p.to, "\r"+line+ansi.EraseLineRight)
		p.last = line
	}
}

// clear makes way for the report.
func (p *progress) clear() { p.replace("") }

func requestsEnded(p bench.Progress) string {
	switch {
	case p.Failed > 0:
		return fmt.Sprintf(" (%d done, %d failed)", p.Done-p.Failed, p.Failed)
	case p.Done > 0:
		return fmt.Sprintf(" (%d done)", p.Done)
	}
	return ""
}
