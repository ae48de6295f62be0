package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"time"
)

// Samples are mostly the same words around numbers that change little, which gzip alone packs
// poorly. So a text is cut into pieces, and each piece into a template and its numbers. The numbers
// of one place in one template form a column, and each is stored as its change from the one before.
//
// The bytes are: the count of templates and each template; the order of the pieces, as template
// numbers; and each template's columns. All but the count have their length in front.

// Marks stand for the numbers in a template. JSON never holds these bytes unescaped.
const (
	markNumber = 1
	// markTime is a sample's time, less its zone. It is stored as the time since the sample before.
	markTime = 2
	// markMono is stored less the sample's time, as the two rise together.
	markMono = 3
)

const (
	timeKey    = `"time":"`
	monoKey    = `"mono":`
	timeLayout = "2006-01-02T15:04:05.999999999"
	// mostDigits always fit in an int64.
	mostDigits = 18
)

var errColumns = errors.New("a packed block is damaged")

type template struct {
	text    []byte
	columns []column
}

type column struct {
	data []byte
	last int64
}

// clock is the times of the latest sample, and of the latest that was no repeat.
type clock struct{ sample, newest int64 }

type columnWriter struct {
	index     map[string]int
	templates []*template
	order     []byte
	clock     clock

	// The piece in hand.
	text    []byte
	marks   []byte
	numbers []int64
}

// toColumns takes lines of JSON. Other text may not come back the same, so check it with fromColumns.
func toColumns(text []byte) []byte {
	w := columnWriter{index: map[string]int{}}
	for line := range bytes.Lines(text) {
		w.addLine(line)
	}
	out := binary.AppendUvarint(nil, uint64(len(w.templates)))
	for _, t := range w.templates {
		out = appendSized(out, t.text)
	}
	out = appendSized(out, w.order)
	for _, t := range w.templates {
		for _, c := range t.columns {
			out = appendSized(out, c.data)
		}
	}
	return out
}

func appendSized(out, data []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

func (w *columnWriter) addLine(line []byte) {
	timed := false
	for len(line) > 0 {
		size := 1
		switch c := line[0]; {
		case c == '"':
			size = stringSize(line)
			w.addString(line[:size], &timed)
		case c >= '1' && c <= '9': // zeros in front, as after a point, stay in the template
			size = w.addNumber(line)
		case c == '{' && startsElement(w.text):
			w.endPiece()
			w.text = append(w.text, c)
		default:
			w.text = append(w.text, c)
		}
		line = line[size:]
	}
	w.endPiece()
}

// startsElement is true before each object of a list, so that lists of any length share their templates.
func startsElement(before []byte) bool {
	return bytes.HasSuffix(before, []byte("[")) || bytes.HasSuffix(before, []byte("},"))
}

// stringSize includes both quotes.
func stringSize(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// addString takes a line's first time as a number. Other strings are part of the template.
func (w *columnWriter) addString(quoted []byte, timed *bool) {
	w.text = append(w.text, '"')
	rest := quoted[1:]
	if !*timed && bytes.HasSuffix(w.text, []byte(timeKey)) {
		*timed = true
		const seconds = len("2006-01-02T15:04:05")
		size := min(seconds, len(rest))
		size = len(rest) - len(bytes.TrimLeft(rest[size:], ".0123456789"))
		t, err := time.Parse(timeLayout, string(rest[:size]))
		if err == nil && time.Unix(0, t.UnixNano()).Equal(t) {
			w.addMark(markTime, t.UnixNano())
			rest = rest[size:]
		}
	}
	w.text = append(w.text, rest...)
}

func (w *columnWriter) addNumber(text []byte) (size int) {
	var n int64
	for size < min(len(text), mostDigits) && text[size] >= '0' && text[size] <= '9' {
		n = n*10 + int64(text[size]-'0')
		size++
	}
	if bytes.HasSuffix(w.text, []byte(monoKey)) {
		w.addMark(markMono, n)
	} else {
		w.addMark(markNumber, n)
	}
	return size
}

func (w *columnWriter) addMark(mark byte, n int64) {
	w.text, w.marks, w.numbers = append(w.text, mark), append(w.marks, mark), append(w.numbers, n)
}

func (w *columnWriter) endPiece() {
	at, known := w.index[string(w.text)]
	if !known {
		at = len(w.templates)
		w.index[string(w.text)] = at
		w.templates = append(w.templates, &template{bytes.Clone(w.text), make([]column, len(w.marks))})
	}
	w.order = binary.AppendUvarint(w.order, uint64(at))
	columns := w.templates[at].columns
	for i := range min(len(columns), len(w.marks)) {
		columns[i].put(w.marks[i], w.numbers[i], &w.clock)
	}
	w.text, w.marks, w.numbers = w.text[:0], w.marks[:0], w.numbers[:0]
}

func (c *column) put(mark byte, n int64, now *clock) {
	if mark == markMono {
		n -= now.sample
	}
	change := n - c.last
	if mark == markTime {
		now.sample = n
	}
	// Zero is a time that is repeated, as a standing sample's is.
	if mark == markTime && change != 0 {
		change, now.newest = n-now.newest, n
		if change >= 0 {
			change++
		}
	}
	c.data, c.last = binary.AppendVarint(c.data, change), n
}

// take undoes put.
func (c *column) take(mark byte, now *clock) (n int64, ok bool) {
	change, size := binary.Varint(c.data)
	if size <= 0 {
		return 0, false
	}
	c.data = c.data[size:]
	switch {
	case mark != markTime:
		c.last += change
	case change > 0:
		now.newest += change - 1
		c.last = now.newest
	case change < 0:
		now.newest += change
		c.last = now.newest
	}
	if mark == markTime {
		now.sample = c.last
	}
	if mark == markMono {
		return c.last + now.sample, true
	}
	return c.last, true
}

// sizedReader reads what has its length in front, until something is cut off.
type sizedReader struct {
	rest   []byte
	broken bool
}

func (r *sizedReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.broken = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *sizedReader) next() []byte {
	size := r.number()
	if size > uint64(len(r.rest)) {
		r.broken = true
		return nil
	}
	data := r.rest[:size]
	r.rest = r.rest[size:]
	return data
}

func isMark(c byte) bool { return c >= markNumber && c <= markMono }

// mostColumns bounds the memory that a block can ask for, as mostTemplates does.
const mostTemplates, mostColumns = 1 << 16, 1 << 19

func readTemplates(data []byte) (templates []template, order []byte, err error) {
	r := sizedReader{rest: data}
	count := r.number()
	if count > mostTemplates {
		return nil, nil, errColumns
	}
	templates = make([]template, count)
	for i := range templates {
		templates[i].text = r.next()
	}
	order = r.next()
	columns := 0
	for i := range templates {
		for _, c := range templates[i].text {
			if !isMark(c) {
				continue
			}
			columns++
			if r.broken || columns > mostColumns {
				return nil, nil, errColumns
			}
			templates[i].columns = append(templates[i].columns, column{data: r.next()})
		}
	}
	if r.broken {
		return nil, nil, errColumns
	}
	return templates, order, nil
}

// fromColumns undoes toColumns.
func fromColumns(data []byte) (text []byte, err error) {
	templates, order, err := readTemplates(data)
	if err != nil {
		return nil, err
	}
	var now clock
	pieces := sizedReader{rest: order}
	for len(pieces.rest) > 0 {
		at := pieces.number()
		if pieces.broken || at >= uint64(len(templates)) || len(text) > maxBlock {
			return nil, errColumns
		}
		text, err = templates[at].appendTo(text, &now)
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

func (t *template) appendTo(text []byte, now *clock) ([]byte, error) {
	columns := t.columns
	for _, c := range t.text {
		if !isMark(c) {
			text = append(text, c)
			continue
		}
		n, ok := columns[0].take(c, now)
		if !ok {
			return nil, errColumns
		}
		columns = columns[1:]
		if c == markTime {
			text = time.Unix(0, n).UTC().AppendFormat(text, timeLayout)
		} else {
			text = strconv.AppendInt(text, n, 10)
		}
	}
	return text, nil
}
