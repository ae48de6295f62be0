// Package promtext picks a few series out of a page of Prometheus text. The
// reference parser builds every series of a page, and stops at the first bad line.
package promtext

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"
)

const (
	// maxLine is the longest line that is read; a longer one is skipped.
	maxLine = 32 << 10
	// maxQuoted bounds a page in JSON quotes, which is held whole.
	maxQuoted = 4 << 20
)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

// Point is one series and its value, which is finite.
type Point struct {
	Name   string
	Value  float64
	labels string
}

var unescaper = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
})

// Label is the value of a label. As in Prometheus, an absent label is empty.
func (p Point) Label(name string) string {
	for rest := p.labels; ; {
		key, value, after, ok := cutLabel(rest)
		switch {
		case !ok:
			return ""
		case key != name:
			rest = after
		case strings.Contains(value, `\`):
			return unescaper().Replace(value)
		default:
			return value
		}
	}
}

// Scan calls each for every series whose name is wanted; want must not keep the
// name. Lines that cannot be parsed, or whose value is not finite, are skipped.
func Scan(r io.Reader, want func(name []byte) bool, each func(Point)) error {
	page := readers.Get().(*bufio.Reader) //nolint:forcetypeassert // the pool holds nothing else
	page.Reset(r)
	defer func() {
		page.Reset(nil)
		readers.Put(page)
	}()
	first, err := page.Peek(1)
	if err != nil {
		return unlessEnd(err)
	}
	// Some builds of llama-server send the page as one JSON string.
	if first[0] == '"' {
		var text string
		if err := json.NewDecoder(io.LimitReader(page, maxQuoted)).Decode(&text); err != nil {
			return err
		}
		page.Reset(strings.NewReader(text))
	}
	for tooLong := false; ; {
		line, err := page.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			tooLong = true
			continue
		}
		// A line that a failed read cut short could hold the first digits of a value.
		if unlessEnd(err) != nil {
			return err
		}
		if !tooLong {
			scanLine(line, want, each)
		}
		tooLong = false
		if err != nil {
			return nil
		}
	}
}

func unlessEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func scanLine(line []byte, want func(name []byte) bool, each func(Point)) {
	line = bytes.TrimLeft(line, " \t")
	n := 0
	for n < len(line) && inName[line[n]] {
		n++
	}
	if n == 0 || !want(line[:n]) {
		return
	}
	if point, ok := parse(string(line), n); ok {
		each(point)
	}
}

var inName = func() (set [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:" {
		set[c] = true
	}
	return set
}()

// parse reads a line whose first n bytes are the series' name.
func parse(line string, n int) (Point, bool) {
	point := Point{Name: line[:n]}
	rest := skipBlanks(line[n:])
	if labels, found := strings.CutPrefix(rest, "{"); found {
		point.labels, rest = labels, labels
		for {
			_, _, after, isLabel := cutLabel(rest)
			if !isLabel {
				break
			}
			rest = after
		}
		rest, found = strings.CutPrefix(skipBlanks(rest), "}")
		if !found {
			return point, false
		}
	} else if len(rest) == len(line)-n {
		return point, false
	}
	// A timestamp or an exemplar can follow the value.
	rest = skipBlanks(rest)
	if end := strings.IndexAny(rest, " \t\r\n"); end >= 0 {
		rest = rest[:end]
	}
	value, err := strconv.ParseFloat(rest, 64)
	point.Value = value
	return point, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// cutLabel takes `key="value",` off the front of s. The value is still escaped.
func cutLabel(s string) (key, value, rest string, ok bool) {
	s = skipBlanks(s)
	n := 0
	for n < len(s) && inName[s[n]] {
		n++
	}
	rest, ok = strings.CutPrefix(skipBlanks(s[n:]), "=")
	if !ok || n == 0 {
		return "", "", "", false
	}
	rest, ok = strings.CutPrefix(skipBlanks(rest), `"`)
	if !ok {
		return "", "", "", false
	}
	for i := 0; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case '"':
			return s[:n], rest[:i], strings.TrimPrefix(skipBlanks(rest[i+1:]), ","), true
		}
	}
	return "", "", "", false
}

func skipBlanks(s string) string {
	return strings.TrimLeft(s, " \t")
}
