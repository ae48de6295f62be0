package dataset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// member is one key of a JSON object with its value, or one item of a list with its index.
type member struct {
	key   string
	value json.RawMessage
}

// membersOf lists an object's or a list's members in the order of the file. It is nil for any other value.
func membersOf(raw json.RawMessage) []member {
	if !isObject(raw) && !isList(raw) {
		return nil
	}
	// The value was decoded once already, so it is valid.
	dec := json.NewDecoder(bytes.NewReader(raw))
	_, _ = dec.Token()
	var members []member
	for dec.More() {
		m := member{key: strconv.Itoa(len(members))}
		if isObject(raw) {
			key, _ := dec.Token()
			m.key, _ = key.(string)
		}
		if dec.Decode(&m.value) != nil {
			return nil
		}
		members = append(members, m)
	}
	return members
}

func isObject(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte("{")) }

func isString(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte(`"`)) }

func valueOf(members []member, name string) json.RawMessage {
	for _, m := range members {
		if fieldName(m.key) == name {
			return m.value
		}
	}
	return nil
}

func hasLeadField(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return slices.Contains(leadFields, fieldName(m.key)) })
}

// rowsIn finds the entries in a file that is one JSON object. It is nil where that object is itself an entry.
func rowsIn(document json.RawMessage) ([]member, error) {
	fields := membersOf(document)
	var names []any
	data := valueOf(fields, "data")
	namesColumns := json.Unmarshal(valueOf(fields, "columns"), &names) == nil && len(names) > 0
	switch {
	case namesColumns && isList(data):
		return splitRows(names, membersOf(data))
	case hasLeadField(fields):
		return columnRows(fields), nil
	}
	for _, name := range listFields {
		list := valueOf(fields, name)
		if isList(list) {
			return membersOf(list), nil
		}
	}
	return keyedRows(fields), nil
}

// splitRows reads pandas' orient "split", in which each row is a list of cells.
func splitRows(names []any, rows []member) ([]member, error) {
	for i, row := range rows {
		cells := membersOf(row.value)
		if !isList(row.value) || len(cells) != len(names) {
			return nil, fmt.Errorf(`entry %s of "data" is no list of %d cells, as "columns" has`, row.key, len(names))
		}
		for column, name := range names {
			cells[column].key = fmt.Sprint(name)
		}
		rows[i].value = objectOf(cells)
	}
	return rows, nil
}

// columnRows reads a table that is kept by column: pandas' default, {"prompt": {"0": "Why?"}},
// or a list for each column, {"prompt": ["Why?"]}. It is nil for an object of any other shape.
func columnRows(fields []member) []member {
	var rows []member
	columns := make([][]member, len(fields))
	for i, field := range fields {
		columns[i] = membersOf(field.value)
		// An object names the row of each cell, so it may lack some. A list may not.
		uneven := isList(field.value) && len(columns[i]) != len(columns[0])
		if len(columns[i]) == 0 || uneven {
			return nil
		}
		if len(columns[i]) > len(rows) && isPromptColumn(field, columns[i]) {
			rows = slices.Clone(columns[i])
		}
	}
	cellsOfRow := map[string][]member{}
	for i, field := range fields {
		for _, cell := range columns[i] {
			cellsOfRow[cell.key] = append(cellsOfRow[cell.key], member{field.key, cell.value})
		}
	}
	for i, row := range rows {
		rows[i].value = objectOf(cellsOfRow[row.key])
	}
	return rows
}

func objectOf(members []member) json.RawMessage {
	named := map[string]json.RawMessage{}
	for _, m := range members {
		named[m.key] = m.value
	}
	object, _ := json.Marshal(named) // every value is valid JSON
	return object
}

// isPromptColumn tells a column of prompts from one prompt in parts, and from the turns of one chat.
func isPromptColumn(field member, cells []member) bool {
	name := fieldName(field.key)
	if !slices.Contains(leadFields, name) {
		return false
	}
	if isObject(field.value) {
		return valueOf(cells, "text") == nil
	}
	hasCell := func(is func(json.RawMessage) bool) bool {
		return slices.ContainsFunc(cells, func(cell member) bool { return is(cell.value) })
	}
	return hasCell(isList) || slices.Contains(promptFields, name) && hasCell(isString)
}

// keyedRows reads entries that are kept under their ids, as in pandas' orient "index". A pandas
// Series has text in place of entries, under numbers. It is nil for an object of any other shape.
func keyedRows(fields []member) []member {
	for _, field := range fields {
		_, notNumber := strconv.Atoi(field.key)
		isEntry := isObject(field.value) && hasLeadField(membersOf(field.value))
		isText := isString(field.value) || string(field.value) == "null"
		inSeries := notNumber == nil && isText
		if !isEntry && !inSeries {
			return nil
		}
	}
	return fields
}

// questionsIn reads SQuAD's layout, in which an article has "paragraphs", and each of those a
// "context" and its questions in "qas". It gives an entry for each question; nil for any other layout.
func questionsIn(article entry) []entry {
	type paragraph struct {
		Context json.RawMessage
		QAs     []entry
	}
	var paragraphs []paragraph
	if article.has("qas") {
		paragraphs = []paragraph{{Context: article["context"]}}
		_ = json.Unmarshal(article["qas"], &paragraphs[0].QAs)
	} else {
		_ = json.Unmarshal(article["paragraphs"], &paragraphs) // most entries lack it, or keep a context there
	}
	var questions []entry
	for _, p := range paragraphs {
		for _, question := range p.QAs {
			if p.Context != nil {
				question["context"] = p.Context
			}
			questions = append(questions, question)
		}
	}
	return questions
}
