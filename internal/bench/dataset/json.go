package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"llmtop/internal/engines"
)

// entry has the keys of the common layouts. encoding/json takes them in any letter case.
type entry struct {
	Prompt, Instruction, Question, Text json.RawMessage
	Input                               json.RawMessage
	Messages                            []turn
	Conversations, Conversation         []turn
}

type turn struct {
	Role, From string
	Value      string
	Content    json.RawMessage
}

// readJSON reads one list of entries, or entries one after another.
func readJSON(src *source, list bool, add func(Prompt)) (format string, err error) {
	dec := json.NewDecoder(src.text)
	if format = "JSON lines"; list {
		format = "JSON"
		_, err = dec.Token()
	}
	for err == nil && dec.More() {
		var e entry
		var p Prompt
		if err = dec.Decode(&e); err == nil {
			p, err = e.prompt()
		}
		if e.Conversations != nil {
			format = "ShareGPT"
		}
		if err == nil {
			add(p)
		}
	}
	if err == nil && list {
		if _, err = dec.Token(); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err == nil {
		if _, end := dec.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("there is more after the last entry: give one list, or one object on each line")
		}
	}
	if err != nil {
		err = locate(src, dec, list, err)
	}
	return format, err
}

// locate adds the line. The decoder stands after an entry that it could read, and before one that it could not.
func locate(src *source, dec *json.Decoder, list bool, err error) error {
	rest, _ := io.ReadAll(dec.Buffered())
	ahead, _ := src.text.Peek(src.text.Buffered())
	if _, bad := errors.AsType[*json.SyntaxError](err); bad || errors.Is(err, io.ErrUnexpectedEOF) {
		rest = bytes.TrimLeft(rest, ", \t\n")
		// A list's entry can have many lines. Where each has one, a fault that shows later is still that line's.
		if at, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage))); ok && list && !strings.Contains(at.Error(), "top-level") {
			rest = rest[max(0, at.Offset-1):]
		}
		if err = fmt.Errorf("not valid JSON: %w", err); !bad {
			err = errors.New("the JSON ends too soon: the file may be cut off")
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf(`%s cannot be a JSON %s: write {"prompt": "..."}, or "messages" with "role" and "content"`, cmp.Or(strings.ToLower(wrong.Field), "an entry"), wrong.Value)
	}
	return fmt.Errorf("line %d: %w", 1+src.lines-bytes.Count(rest, []byte("\n"))-bytes.Count(ahead, []byte("\n")), err)
}

func (e entry) prompt() (Prompt, error) {
	switch {
	case e.Messages != nil:
		return chat(e.Messages, false)
	case e.Conversations != nil || e.Conversation != nil:
		return chat(append(e.Conversations, e.Conversation...), true)
	}
	for _, raw := range []json.RawMessage{e.Prompt, e.Instruction, e.Question, e.Text} {
		if raw == nil {
			continue
		}
		var turns []turn
		if raw[0] == '[' && json.Unmarshal(raw, &turns) == nil && len(turns) > 0 && turns[0].Role != "" {
			return chat(turns, false)
		}
		text, err := textOf(raw)
		if input, _ := textOf(e.Input); e.Prompt == nil && e.Instruction != nil {
			text += "\n\n" + input
		}
		return asked(text), err
	}
	return nil, errors.New(`the entry has no "prompt", "messages" or "conversations"`)
}

// textOf takes a string, or the text of a list of parts.
func textOf(raw json.RawMessage) (text string, err error) {
	if raw == nil || json.Unmarshal(raw, &text) == nil {
		return text, nil
	}
	var parts []struct{ Text string }
	if json.Unmarshal(raw, &parts) != nil {
		return "", errors.New("a prompt must be text, in quotes")
	}
	var texts []string
	for _, part := range parts {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n"), nil
}

// chat keeps the turns from the user's first to their last, or only the first, and any system turn before.
func chat(turns []turn, first bool) (Prompt, error) {
	var p Prompt
	end := 0
	for _, t := range turns {
		text, err := textOf(t.Content)
		if err != nil {
			return nil, err
		}
		role := strings.ToLower(strings.TrimSpace(cmp.Or(t.Role, t.From)))
		switch text = strings.TrimSpace(cmp.Or(text, t.Value)); {
		case role == "":
			return nil, errors.New(`a turn has no "role" or "from"`)
		case text == "":
		case role == "user" || role == "human":
			p = append(p, engines.Message{Role: "user", Content: text})
			if end = len(p); first {
				return p, nil
			}
		case role == "system" || role == "developer":
			p = append(p, engines.Message{Role: "system", Content: text})
		case end > 0 && role != "tool" && role != "function":
			p = append(p, engines.Message{Role: "assistant", Content: text})
		}
	}
	return slices.Clone(p[:end]), nil
}
