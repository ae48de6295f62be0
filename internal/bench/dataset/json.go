package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"llmtop/internal/text"
)

// wrappedList matches the start of one object that holds the list of entries, after any plain fields.
var wrappedList = text.Pattern(`(?i)^\s*\{(?:\s*"[^"]*"\s*:\s*(?:"[^"\\]*"|[\w.+-]+|\{[^{}]*\})\s*,)*` +
	`\s*"(data|prompts|questions|rows|records|examples|instances|items|samples|requests|train|test)"\s*:\s*\[`)

// jsonLayout is how a file holds its entries.
type jsonLayout struct {
	// list is set for one list, and else the entries follow each other.
	list bool
	// key names the list, where an object holds it.
	key string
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
	match := wrappedList().FindSubmatch(head)
	if match != nil {
		return jsonLayout{list: true, key: string(match[1])}
	}
	return jsonLayout{list: isList(head)}
}

// readJSON reads one list of entries, or entries one after another.
func readJSON(src *source, layout jsonLayout, add func(Prompt)) (format string, err error) {
	dec := json.NewDecoder(src.text)
	format = "JSON lines"
	if layout.list {
		format = "JSON"
		err = enterList(dec, layout.key)
	}
	for err == nil && dec.More() {
		var item jsonItem
		err = dec.Decode(&item)
		if item.shareGPT {
			format = "ShareGPT"
		}
		if err == nil {
			add(item.prompt)
		}
	}
	if err == nil {
		err = readEnd(dec, layout)
	}
	if err != nil {
		err = locate(src, dec, layout.list, err)
	}
	return format, err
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
	if _, end := dec.Token(); !errors.Is(end, io.EOF) {
		return errors.New("there is more after the last entry: give one list, or one object on each line")
	}
	return nil
}

// jsonItem is an entry in any of its forms: an object, a prompt alone, or a list of turns.
type jsonItem struct {
	prompt   Prompt
	shareGPT bool
}

func (item *jsonItem) UnmarshalJSON(data []byte) (err error) {
	var text string
	switch {
	case isList(data):
		item.prompt, err = chatOf("an entry that is a list", data, false)
	case json.Unmarshal(data, &text) == nil:
		item.prompt = asked(text)
	default:
		var e entry
		if json.Unmarshal(data, &e) != nil {
			return errors.New(`an entry must be text, or an object such as {"prompt": "..."}`)
		}
		item.shareGPT = e.has("conversations")
		item.prompt, err = e.prompt()
	}
	return err
}

// locate adds the line. The decoder stands after an entry that it could read, and before one that it could not.
func locate(src *source, dec *json.Decoder, list bool, err error) error {
	rest, _ := io.ReadAll(dec.Buffered())
	ahead, _ := src.text.Peek(src.text.Buffered())
	_, invalid := errors.AsType[*json.SyntaxError](err)
	if invalid || errors.Is(err, io.ErrUnexpectedEOF) {
		rest = bytes.TrimLeft(rest, ", \t\n")
		// A list's entry can have many lines. Where each has one, a fault that shows later is still that line's.
		first := json.NewDecoder(bytes.NewReader(rest))
		at, within := errors.AsType[*json.SyntaxError](first.Decode(new(json.RawMessage)))
		if within && list {
			rest = rest[max(0, at.Offset-1):]
		}
		err = fmt.Errorf("not valid JSON: %w", err)
		if !invalid {
			err = errors.New("the JSON ends too soon: the file may be cut off")
		}
	}
	return fmt.Errorf("line %d: %w", 1+src.lines-bytes.Count(rest, []byte("\n"))-bytes.Count(ahead, []byte("\n")), err)
}
