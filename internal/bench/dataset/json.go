package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"llmtop/internal/text"
)

// listFields hold the list of entries, in a file that is one object.
var listFields = []string{"data", "prompts", "questions", "rows", "records", "examples", "instances", "items", "samples", "requests", "train", "test"}

// wrappedList matches the start of one object that holds the list of entries, after any plain fields.
var wrappedList = text.Pattern(`(?i)^\s*\{(?:\s*"[^"]*"\s*:\s*(?:"[^"\\]*"|[\w.+-]+|\{[^{}]*\})\s*,)*` +
	`\s*"(` + strings.Join(listFields, "|") + `)"\s*:\s*\[`)

// rowOfCells matches the start of a list of plain values. A chat is a list of objects.
var rowOfCells = text.Pattern(`^\s*\[\s*[^\s{]`)

// jsonLayout is how a file holds its entries.
type jsonLayout struct {
	// list is set for one list, and else the entries follow each other.
	list bool
	// key names the list, where an object holds it.
	key string
	// document is set where the file may be one object of another shape, which has to be read whole.
	document bool
	// indented is set where an entry can have many lines.
	indented bool
}

func layoutOf(head []byte) jsonLayout {
	head = bytes.TrimSpace(head)
	first := json.NewDecoder(bytes.NewReader(head))
	var value json.RawMessage
	if first.Decode(&value) == nil && first.More() {
		return jsonLayout{}
	}
	if isTurns(value) {
		return jsonLayout{} // one conversation, and not a list of entries
	}
	if isList(head) {
		return jsonLayout{list: true, indented: true}
	}
	match := wrappedList().FindSubmatch(head)
	// Rows of cells need the names of the columns, which can come after them.
	if match != nil && !rowOfCells().Match(head[len(match[0]):]) {
		return jsonLayout{list: true, key: string(match[1]), indented: true}
	}
	return jsonLayout{document: isObject(head), indented: bytes.HasPrefix(head, []byte("{\n"))}
}

// jsonReader passes on the prompts of a JSON file.
type jsonReader struct {
	src    *source
	dec    *json.Decoder
	layout jsonLayout
	add    func(Prompt)
	// format names the layout for the run's record.
	format string
}

// readJSON reads one list of entries, entries one after another, or one object that holds them.
func readJSON(src *source, layout jsonLayout, add func(Prompt)) (format string, err error) {
	r := jsonReader{src: src, dec: json.NewDecoder(src.text), layout: layout, add: add, format: "JSON lines"}
	if layout.list {
		r.format = "JSON"
		err = r.located(enterList(r.dec, layout.key))
	}
	if layout.document {
		err = r.readDocument()
	}
	for err == nil && r.dec.More() {
		var item json.RawMessage
		err = r.dec.Decode(&item)
		if err == nil {
			err = r.take(item)
		}
		err = r.located(err)
	}
	if err == nil {
		err = r.located(readEnd(r.dec, layout))
	}
	return r.format, err
}

// readDocument reads the file's first object, which holds all entries or is the first of them.
func (r *jsonReader) readDocument() error {
	var document json.RawMessage
	r.src.wholeObject = true
	err := r.dec.Decode(&document)
	r.src.wholeObject, r.src.entry = false, 0
	if err != nil {
		return r.located(err)
	}
	rows, err := rowsIn(document)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return r.located(r.take(document))
	}
	r.format = "JSON"
	for _, row := range rows {
		if err := r.take(row.value); err != nil {
			return fmt.Errorf("entry %s: %w", text.Clean(row.key), err)
		}
	}
	return nil
}

// take passes on an entry in any of its forms: an object, a prompt alone, or a list of turns.
func (r *jsonReader) take(item json.RawMessage) error {
	if isList(item) {
		p, err := chatOf("an entry that is a list", item, false)
		r.add(p)
		return err
	}
	var alone string
	if json.Unmarshal(item, &alone) == nil {
		r.add(asked(alone))
		return nil
	}
	var e entry
	if json.Unmarshal(item, &e) != nil {
		return errors.New(`an entry must be text, or an object such as {"prompt": "..."}`)
	}
	entries := questionsIn(e)
	switch {
	case entries != nil:
		r.format = "SQuAD"
	case e.has("conversations"):
		r.format, entries = "ShareGPT", []entry{e}
	default:
		entries = []entry{e}
	}
	for _, e := range entries {
		p, err := e.prompt()
		if err != nil {
			return err
		}
		r.add(p)
	}
	return nil
}

// enterList reads up to the first entry.
func enterList(dec *json.Decoder, key string) error {
	_, err := dec.Token()
	for err == nil && key != "" {
		var name json.Token
		name, err = dec.Token()
		if err == nil && name == key {
			_, err = dec.Token()
			return err
		}
		if err == nil {
			err = dec.Decode(new(json.RawMessage))
		}
	}
	return err
}

// readEnd reads what follows the last entry.
func readEnd(dec *json.Decoder, layout jsonLayout) error {
	depth := 0
	if layout.list {
		depth++
	}
	if layout.key != "" {
		depth++
	}
	for depth > 0 {
		token, err := dec.Token()
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case token == json.Delim('[') || token == json.Delim('{'):
			depth++
		case token == json.Delim(']') || token == json.Delim('}'):
			depth--
		}
	}
	_, end := dec.Token()
	if !errors.Is(end, io.EOF) {
		return errors.New("there is more after the last entry: give one list, or one object on each line")
	}
	return nil
}

// located adds the line to an error. The decoder stands after an entry that it could read, and before one that it could not.
func (r *jsonReader) located(err error) error {
	if err == nil {
		return nil
	}
	unread, _ := io.ReadAll(r.dec.Buffered())
	_, invalid := errors.AsType[*json.SyntaxError](err)
	cutOff := errors.Is(err, io.ErrUnexpectedEOF)
	if invalid || cutOff {
		unread = bytes.TrimLeft(unread, ", \t\n")
	}
	// In JSON lines, a fault that shows only on a later line is still that of the entry's own line.
	if invalid && r.layout.indented {
		unread = fromFault(unread)
	}
	switch {
	case invalid:
		err = fmt.Errorf("not valid JSON: %w", err)
	case cutOff:
		err = errors.New("the JSON ends too soon: the file may be cut off")
	}
	ahead, _ := r.src.text.Peek(r.src.text.Buffered())
	linesAhead := bytes.Count(unread, []byte("\n")) + bytes.Count(ahead, []byte("\n"))
	return fmt.Errorf("line %d: %w", 1+r.src.lines-linesAhead, err)
}

// fromFault cuts off what stands before the syntax error in the first value, if that has one.
func fromFault(data []byte) []byte {
	err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage))
	fault, found := errors.AsType[*json.SyntaxError](err)
	if !found {
		return data
	}
	return data[max(0, fault.Offset-1):]
}
