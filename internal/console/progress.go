package console

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
)

// Progress tells how far a sweep has come.
type Progress struct {
	to io.Writer
	// width is zero where a line cannot be written over.
	width int
	// last is the line on the terminal, or else what the sweep was last doing.
	last  string
	shown float64
	// restoring is set once the user has been told that models are being put back.
	restoring bool
}

// NewProgress writes to a terminal of that width, or to a log if the width is zero.
func NewProgress(to io.Writer, width int) *Progress { return &Progress{to: to, width: width} }

// Show keeps one line up to date on a terminal. In a log it adds one whenever the
// sweep turns to something else, or has come a tenth further.
func (p *Progress) Show(now bench.Progress) {
	if now.Restoring && !p.restoring {
		p.Clear()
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

func (p *Progress) replace(line string) {
	if p.width > 0 && line != p.last {
		fmt.Fprint(p.to, "\r"+line+ansi.EraseLineRight)
		p.last = line
	}
}

// Clear makes way for the report.
func (p *Progress) Clear() { p.replace("") }

func requestsEnded(p bench.Progress) string {
	switch {
	case p.Failed > 0:
		return fmt.Sprintf(" (%d done, %d failed)", p.Done-p.Failed, p.Failed)
	case p.Done > 0:
		return fmt.Sprintf(" (%d done)", p.Done)
	}
	return ""
}
