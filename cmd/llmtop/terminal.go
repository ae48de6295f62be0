package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"llmtop/internal/ui"
)

// hasScreen is false where output goes to a file, a pipe or a terminal that cannot move its cursor.
// On such a terminal it says what comes instead.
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
	if out, ok := w.(*output); ok {
		w = out.file
	}
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0, false
	}
	if width, _, _ = term.GetSize(int(file.Fd())); width <= 0 { // a serial line has no size
		width = 80
	}
	return width, true
}

// fitTable lines up rows under their titles. To fit a width it does without the
// spare columns, in their order, and then cuts each row's end.
func fitTable(rows [][]string, width int, spare ...string) string {
	for {
		var b strings.Builder
		table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		_ = table.Flush() // a Builder takes all that it is given
		// The titles end where the last column begins, so long flags alone cost no column.
		lines := strings.Split(b.String(), "\n")
		if ansi.StringWidth(lines[0]) <= width || len(spare) == 0 {
			for i := range lines {
				lines[i] = ansi.Truncate(lines[i], width, "…")
			}
			return strings.Join(lines, "\n")
		}
		column := slices.Index(rows[0], spare[0])
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
		spare = spare[1:]
	}
}
