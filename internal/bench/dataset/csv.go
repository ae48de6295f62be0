package dataset

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// header is the line that names a table's columns. It counts from 1, and is 0 if there is none.
type header struct {
	line      int
	fields    []string
	separator string
}

const (
	// noSeparator is that of a table of one column, in which a comma is part of the prompt.
	noSeparator = "\x1f"
	// titleLines is how many lines may stand above a header.
	titleLines = 10
)

// findHeader looks past any title, for a line with a column that can hold a prompt.
func findHeader(head []byte) header {
	lines := strings.SplitN(string(head), "\n", titleLines+2)
	for i, line := range lines[:min(len(lines), titleLines+1)] {
		for _, separator := range []string{",", ";", "\t", "|", noSeparator} {
			rows := rowReader{text: bufio.NewReader(strings.NewReader(line)), separator: separator}
			cells, _ := rows.next()
			h := header{line: i + 1, separator: separator}
			for _, cell := range cells {
				h.fields = append(h.fields, fieldName(cell))
			}
			splits := len(cells) > 1 || separator == noSeparator
			if splits && h.leadColumn() >= 0 {
				return h
			}
		}
	}
	return header{}
}

// leadColumn is the one whose name says most surely that it holds the prompt; -1 if none does.
func (h header) leadColumn() int {
	for _, name := range leadFields {
		at := slices.Index(h.fields, name)
		if at >= 0 {
			return at
		}
	}
	return -1
}

// plain reports whether every column's name has a few words at most, so that the line is no sentence.
func (h header) plain() bool {
	const mostWords = 3
	return !slices.ContainsFunc(h.fields, func(name string) bool { return strings.Count(name, "_") >= mostWords })
}

// entryOf reads a row as the same entry in JSON would be. Exports keep a list in one cell.
func (h header) entryOf(cells []string) (entry, error) {
	e := entry{}
	for i, name := range h.fields[:min(len(h.fields), len(cells))] {
		if e.has(name) || !slices.Contains(allFields, name) {
			continue
		}
		cell := strings.TrimSpace(cells[i])
		list := listInCell(cell)
		isText := slices.Contains(promptFields, name) && !isTurns(list)
		needsList := slices.Contains(slices.Concat(chatFields, dialogueFields, choiceFields), name)
		switch {
		case list != nil && !isText:
			e[name] = list
		case strings.HasPrefix(cell, "[") && needsList:
			return nil, fmt.Errorf("the list in %s is neither JSON nor Python: save the table as JSON lines", name)
		default:
			e[name], _ = json.Marshal(cell) // text always can be
		}
	}
	return e, nil
}

func readCSV(src *source, h header, add func(Prompt)) error {
	if h.line == 0 {
		return errors.New(`line 1: no column is named "prompt": add a header, or name the file .txt for a prompt on each line`)
	}
	for range h.line {
		_, _ = src.text.ReadString('\n')
	}
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	rows := rowReader{text: src.text, separator: h.separator, lines: h.line}
	for {
		line := rows.lines + 1
		cells, err := rows.next()
		if errors.Is(err, io.EOF) {
			return nil // the source keeps any error but the end
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if !slices.ContainsFunc(cells, filled) {
			continue
		}
		tooMany := slices.ContainsFunc(cells[min(len(cells), len(h.fields)):], filled)
		if tooMany || len(cells) <= h.leadColumn() {
			return fmt.Errorf("line %d: %d cells, where the header has %d: put a prompt that has %q in quotes", line, len(cells), len(h.fields), h.separator)
		}
		e, err := h.entryOf(cells)
		var p Prompt
		if err == nil {
			p, err = e.prompt()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		add(p)
	}
}

// rowReader reads CSV as spreadsheets do: a quote is special only at the start of a cell.
// encoding/csv refuses any other, or with LazyQuotes lets one that is left open swallow the rows after it.
type rowReader struct {
	text      *bufio.Reader
	separator string
	// lines counts those that were read.
	lines int
}

var errOpenQuote = errors.New(`extraneous or missing " in a quoted cell: put the cell in quotes, and double each " within it`)

func (r *rowReader) line() (string, error) {
	line, err := r.text.ReadString('\n')
	if line == "" && err != nil {
		return "", io.EOF
	}
	r.lines++
	return strings.TrimSuffix(line, "\n"), nil
}

// next returns the cells of a row, or io.EOF.
func (r *rowReader) next() (cells []string, err error) {
	rest, err := r.line()
	for more := err == nil; more; {
		var cell string
		cell, rest, more, err = r.cell(rest)
		if err != nil {
			return nil, err
		}
		cells = append(cells, cell)
	}
	return cells, err
}

// cell takes the first cell off a line, and reads more lines if that is quoted and holds line ends.
func (r *rowReader) cell(line string) (cell, rest string, more bool, err error) {
	rest, quoted := strings.CutPrefix(strings.TrimLeft(line, " "), `"`)
	firstLine := r.lines
	var text strings.Builder
	for quoted {
		part, after, found := strings.Cut(rest, `"`)
		text.WriteString(part)
		afterCell, separated := strings.CutPrefix(strings.TrimLeft(after, " "), r.separator)
		switch {
		case !found:
			text.WriteByte('\n')
			rest, err = r.line()
			if err != nil {
				return "", "", false, errOpenQuote
			}
		case strings.HasPrefix(after, `"`):
			text.WriteByte('"')
			rest = after[1:]
		case separated || afterCell == "":
			return text.String(), afterCell, separated, nil
		case r.lines > firstLine:
			return "", "", false, errOpenQuote
		default:
			quoted = false // it only begins with words in quotes
		}
	}
	cell, rest, more = strings.Cut(line, r.separator)
	return cell, rest, more, nil
}
