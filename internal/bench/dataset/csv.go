package dataset

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// header is where a table's prompts are. Its line counts from 1, and is 0 if there is none.
type header struct {
	line, column, count int
	separator           rune
}

// lone separates nothing: in a table of one column, a comma is part of the prompt.
const lone = '\x1f'

var promptColumns = []string{"prompt", "prompts", "question", "instruction", "text", "input"}

// findHeader looks past any title, for the best name that a column has.
func findHeader(head []byte) header {
	lines := strings.SplitN(string(head), "\n", 12)
	for i, line := range lines[:min(len(lines), 11)] {
		for _, name := range promptColumns {
			for _, separator := range []rune{lone, ',', ';', '\t', '|'} {
				cells, _ := table(strings.NewReader(line), separator).Read()
				if at := slices.IndexFunc(cells, func(c string) bool { return strings.EqualFold(strings.TrimSpace(c), name) }); at >= 0 &&
					(separator != lone || !strings.Contains(line, "\t")) {
					return header{i + 1, at, len(cells), separator}
				}
			}
		}
	}
	return header{}
}

func table(r io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

func readCSV(src *source, h header, add func(Prompt)) error {
	if h.line == 0 {
		return errors.New(`line 1: no column is named "prompt": add a header, or name the file .txt for a prompt on each line`)
	}
	for range h.line {
		_, _ = src.text.ReadString('\n')
	}
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	for rows := table(src.text, h.separator); ; {
		cells, err := rows.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf(`line %d: %w: put the cell in quotes, and double each " within it`, h.line+bad.StartLine, bad.Err)
		}
		if err != nil {
			return nil // the source keeps any error but the end
		}
		switch line, _ := rows.FieldPos(0); {
		case !slices.ContainsFunc(cells, filled):
		case len(cells) <= h.column || slices.ContainsFunc(cells[min(len(cells), h.count):], filled):
			return fmt.Errorf("line %d: %d cells, where the header has %d: put a prompt that has %q in quotes", h.line+line, len(cells), h.count, h.separator)
		default:
			add(asked(cells[h.column]))
		}
	}
}
