package dataset

import (
	"encoding/json"
	"strconv"
	"strings"

	"llmtop/internal/text"
)

// pythonToken matches a string in either quotes, a word or number, or any other character.
var pythonToken = text.Pattern(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.+-]+|\S`)

var pythonWords = map[string]string{"None": "null", "True": "true", "False": "false"}

// listInCell is the JSON of a cell that holds a list; nil for any other cell. The list may be
// JSON, or as Python prints it: pandas writes ['a', 'b'], and Hugging Face's datasets ['a' 'b'].
func listInCell(cell string) json.RawMessage {
	if !isList([]byte(cell)) {
		return nil
	}
	if json.Valid([]byte(cell)) {
		return json.RawMessage(cell)
	}
	var out []byte
	afterValue := false
	for _, token := range pythonToken().FindAllString(cell, -1) {
		startsValue := !strings.ContainsAny(token[:1], ",:]}")
		if afterValue && startsValue {
			out = append(out, ',')
		}
		afterValue = !strings.ContainsAny(token[:1], ",:[{")
		out = append(out, pythonToJSON(token)...)
	}
	if !json.Valid(out) {
		return nil
	}
	return out
}

// pythonToJSON leaves alone a token that it cannot read, which makes the whole invalid.
func pythonToJSON(token string) string {
	word, known := pythonWords[token]
	if known {
		return word
	}
	quoted := len(token) > 1 && strings.ContainsAny(token[:1], `'"`)
	if !quoted {
		return token
	}
	var text strings.Builder
	for rest := token[1 : len(token)-1]; rest != ""; {
		character, _, tail, err := strconv.UnquoteChar(rest, token[0])
		if err != nil {
			return token
		}
		text.WriteRune(character)
		rest = tail
	}
	encoded, _ := json.Marshal(text.String()) // text always can be
	return string(encoded)
}
