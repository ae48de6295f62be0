package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"llmtop/internal/console"
	"llmtop/internal/ui"
)

// hasScreen is false where output goes to a file, a pipe or a terminal that cannot move its cursor.
// On such a terminal it prints a message that ends with instead.
func hasScreen(cmd *cobra.Command, instead string) bool {
	onTerminal := term.IsTerminal(int(os.Stdout.Fd()))
	if onTerminal && os.Getenv("TERM") == "dumb" {
		fmt.Fprintln(cmd.ErrOrStderr(), "llmtop: TERM=dumb cannot show the screen, so "+instead)
		return false
	}
	return onTerminal
}

// unwrapped is the width of a pipe or a file, where grep needs each sentence and row on one line.
const unwrapped = 1 << 20

// textOut is where text for people goes, and its width.
func textOut(cmd *cobra.Command) (out io.Writer, width int) {
	if width, ok := terminalWidth(cmd.OutOrStdout()); ok {
		return ui.ForLocale(cmd.OutOrStdout()), width
	}
	return cmd.OutOrStdout(), unwrapped
}

func terminalWidth(w io.Writer) (width int, isTerminal bool) {
	if out, ok := w.(*console.Output); ok {
		w = out.File()
	}
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0, false
	}
	width, _, _ = term.GetSize(int(file.Fd()))
	if width <= 0 { // a serial line has no size
		width = 80
	}
	return width, true
}

// newProgress shows a sweep's progress on stderr.
func newProgress(cmd *cobra.Command) *console.Progress {
	stderr := cmd.ErrOrStderr()
	width, isTerminal := terminalWidth(stderr)
	if !isTerminal || os.Getenv("TERM") == "dumb" {
		return console.NewProgress(stderr, 0)
	}
	return console.NewProgress(ui.ForLocale(stderr), width)
}
