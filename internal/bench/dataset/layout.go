package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/engines"
)

// The names under which popular sets and load testers keep each part of a prompt, the most telling first.
// JSON keys and CSV columns share them. They are compared as fieldName gives them.
var (
	// wrapperFields hold a whole request, as in a batch for OpenAI or Anthropic.
	wrapperFields = []string{"body", "params", "request", "payload", "modelinput"}
	chatFields    = []string{"messages", "contents"}
	// dialogueFields hold a conversation that went on after its first turn.
	dialogueFields = []string{"conversations", "conversation", "conversation_a", "turns", "dialog", "dialogue", "chosen"}
	promptFields   = []string{
		"prompt", "prompts", "instruction", "question", "query", "problem", "problem_statement",
		"text_input", "input_text", "user_prompt", "user", "human", "input", "inputs", "text", "content", "contents", "article", "document",
	}
	// contextFields hold the text that an instruction or a question is about.
	contextFields = []string{"input", "context", "contexts", "passage", "passages", "paragraphs", "article", "document", "documents"}
	// passageFields hold the text of a context that is an object.
	passageFields = []string{"title", "sentences", "contexts", "paragraph_text", "passage_text", "text", "content"}
	systemFields  = []string{"system", "system_prompt", "system_message", "instructions"}
	choiceFields  = []string{"choices", "options"}
	// letterFields hold one choice each.
	letterFields = []string{"a", "b", "c", "d", "e"}
	// questionFields hold several questions about one context.
	questionFields = []string{"qas"}

	allFields = slices.Concat(wrapperFields, chatFields, dialogueFields, promptFields, contextFields, systemFields, choiceFields, letterFields, questionFields)
	// leadFields are those of which an entry needs one.
	leadFields = slices.Concat(chatFields, dialogueFields, promptFields)
)

var fieldSeparators = strings.NewReplacer(" ", "_", "-", "_")

// fieldName is a key or a column's heading, in any letter case and spacing.
func fieldName(written string) string {
	return fieldSeparators.Replace(strings.ToLower(strings.TrimSpace(written)))
}

// entry is one object of a JSON file, or one row of a table. Its keys are field names.
type entry map[string]json.RawMessage

// UnmarshalJSON keeps the fields that can be part of a prompt.
func (e *entry) UnmarshalJSON(data []byte) error {
	var written map[string]json.RawMessage
	if err := json.Unmarshal(data, &written); err != nil {
		return err
	}
	*e = entry{}
	for key, value := range written {
		name := fieldName(key)
		_, taken := (*e)[name]
		// Of "Prompt" and "prompt", the exact name wins.
		preferred := !taken || key == name
		if slices.Contains(allFields, name) && preferred {
			(*e)[name] = value
		}
	}
	return nil
}

// first returns the first of these fields that is not empty; nil if there is none.
func (e entry) first(names []string) (name string, value json.RawMessage) {
	for _, name := range names {
		switch strings.TrimSpace(string(e[name])) {
		case "", "null", `""`, "[]":
		default:
			return name, e[name]
		}
	}
	return "", nil
}

func (e entry) has(name string) bool { return e[name] != nil }

var errNoPrompt = errors.New(`the entry has no "prompt", "messages", "conversations", "turns", "instruction" or "question"`)

// prompt is what an entry asks. It is nil for one whose prompt is empty.
func (e entry) prompt() (Prompt, error) {
	if !slices.ContainsFunc(leadFields, e.has) {
		_, wrapped := e.first(wrapperFields)
		request := requestIn(wrapped)
		if !slices.ContainsFunc(leadFields, request.has) {
			return nil, errNoPrompt
		}
		e = request
	}
	p, err := e.turns()
	if err != nil || len(p) == 0 || p[0].Role == "system" {
		return p, err
	}
	_, raw := e.first(systemFields)
	system, _ := textOf(raw) // a "system" that is no text is something else
	system = strings.TrimSpace(system)
	if system != "" {
		p = slices.Insert(p, 0, engines.Message{Role: "system", Content: system})
	}
	return p, nil
}

// requestIn reads a wrapped request, which genai-perf keeps in a list of one. It is nil for anything else.
func requestIn(wrapped json.RawMessage) entry {
	var list []entry
	_ = json.Unmarshal(wrapped, &list)
	if len(list) > 0 {
		return list[0]
	}
	var request entry
	_ = json.Unmarshal(wrapped, &request)
	return request
}

func (e entry) turns() (Prompt, error) {
	chatName, chat := e.first(chatFields)
	// Gemini's "contents" are turns, but a corpus keeps a document's text under that name.
	isDocument := chatName == "contents" && !isList(chat)
	if chat != nil && !isDocument {
		return chatOf(chatName, chat, false)
	}
	dialogueName, dialogue := e.first(dialogueFields)
	name, raw := e.first(promptFields)
	// In a set of preferences, "chosen" is the whole conversation or only its reply.
	isReply := dialogueName == "chosen" && raw != nil
	switch {
	case isList(dialogue) && !isReply:
		return chatOf(dialogueName, dialogue, true)
	case raw == nil && dialogue != nil:
		return transcript(dialogueName, dialogue)
	case isTurns(raw):
		return chatOf(name, raw, false)
	}
	text, err := textOf(raw)
	if err != nil {
		return nil, err
	}
	return asked(e.withMaterial(name, text)), nil
}

// withMaterial adds what a question cannot be answered without: its context, and its choices.
func (e entry) withMaterial(name, question string) string {
	parts := []string{strings.TrimSpace(question)}
	for _, field := range contextFields {
		var value any
		_ = json.Unmarshal(e[field], &value) // most entries lack it
		context := strings.TrimSpace(strings.Join(passages(value), "\n"))
		// A "prompt" is often its "input" and "context" in a template.
		told := slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(part, context) })
		if field != name && !told {
			parts = append(parts, context)
		}
	}
	choices := e.choices()
	for i := range choices {
		choices[i] = fmt.Sprintf("%c. %s", 'A'+rune(i%26), choices[i])
	}
	return strings.Join(append(parts, strings.Join(choices, "\n")), "\n\n")
}

// passages are the texts of a context, however it is nested. An object's other fields are about the entry, and not part of it.
func passages(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
	case []any:
		for _, item := range value {
			texts = append(texts, passages(item)...)
		}
	case map[string]any:
		for _, field := range passageFields {
			texts = append(texts, passages(value[field])...)
		}
	}
	return texts
}

// choices are a list, a list beside its labels, or a field for each letter.
func (e entry) choices() []string {
	_, raw := e.first(choiceFields)
	var choices []string
	if json.Unmarshal(raw, &choices) == nil {
		return choices
	}
	var labelled struct{ Text []string }
	_ = json.Unmarshal(raw, &labelled) // "options" can as well be a request's settings
	if labelled.Text != nil {
		return labelled.Text
	}
	var lettered []string
	for _, letter := range letterFields {
		choice, _ := textOf(e[letter])
		if choice == "" {
			break
		}
		lettered = append(lettered, choice)
	}
	// Fewer are more likely an answer, or two replies to compare.
	const leastLettered = 3
	if len(lettered) < leastLettered {
		return nil
	}
	return lettered
}

func isList(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte("[")) }

// turn is one of a conversation: text alone, or an object.
type turn struct {
	Role, From, Speaker         string
	Content, Value, Text, Parts json.RawMessage
	// Human and User are the question of a turn that holds its answer too.
	Human, User, Input json.RawMessage
}

func (t turn) role() string {
	return strings.ToLower(strings.TrimSpace(cmp.Or(t.Role, t.From, t.Speaker)))
}

func isTurns(raw json.RawMessage) bool {
	var turns []turn
	return isList(raw) && json.Unmarshal(raw, &turns) == nil && len(turns) > 0 && turns[0].role() != ""
}

// chatOf keeps the turns from the user's first to their last, or only the first, and any system turn before.
func chatOf(field string, raw json.RawMessage, onlyFirst bool) (Prompt, error) {
	var questions []string
	if json.Unmarshal(raw, &questions) == nil {
		return asked(cmp.Or(questions...)), nil
	}
	var turns []turn
	if json.Unmarshal(raw, &turns) != nil {
		return nil, fmt.Errorf(`%s must be a list of turns, each with "role" and "content"`, field)
	}
	// The turns of a benchmark are all the user's.
	defaultRole := ""
	if field == "turns" {
		defaultRole = "user"
	}
	var p Prompt
	end := 0
	for _, t := range turns {
		m, err := t.message(defaultRole)
		if err != nil {
			return nil, err
		}
		beforeUser := m.Role == "assistant" && end == 0
		if m.Content == "" || m.Role == "" || beforeUser {
			continue
		}
		p = append(p, m)
		if m.Role == "user" {
			end = len(p)
		}
		if end > 0 && onlyFirst {
			break
		}
	}
	return slices.Clone(p[:end]), nil
}

// message gives an empty role to a turn that is not sent, such as a tool's. A turn without a role gets defaultRole.
func (t turn) message(defaultRole string) (engines.Message, error) {
	role, said := t.role(), firstGiven(t.Content, t.Value, t.Text, t.Parts)
	question := firstGiven(t.Human, t.User, t.Input)
	switch {
	case role == "" && question != nil:
		role, said = "user", question
	case role == "" && defaultRole != "":
		role = defaultRole
	case role == "":
		return engines.Message{}, errors.New(`a turn has no "role" or "from"`)
	case role == "user" || role == "human" || role == "prompter":
		role = "user"
	case role == "system" || role == "developer":
		role = "system"
	case role == "tool" || role == "function":
		role = ""
	default:
		role = "assistant"
	}
	text, err := textOf(said)
	return engines.Message{Role: role, Content: strings.TrimSpace(text)}, err
}

func firstGiven(values ...json.RawMessage) json.RawMessage {
	for _, value := range values {
		if value != nil && string(value) != "null" {
			return value
		}
	}
	return nil
}

// transcript takes the first question of a conversation that is written out, as "Human: ... Assistant: ...".
func transcript(field string, raw json.RawMessage) (Prompt, error) {
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return nil, fmt.Errorf("%s must be a list of turns, or text", field)
	}
	question, isChat := strings.CutPrefix(strings.TrimSpace(text), "Human:")
	if isChat {
		text, _, _ = strings.Cut(question, "\n\nAssistant:")
	}
	return asked(text), nil
}

// textOf takes a string, a list of them, or the text of a list of parts.
func textOf(raw json.RawMessage) (text string, err error) {
	if raw == nil || json.Unmarshal(raw, &text) == nil {
		return text, nil
	}
	var texts []string
	if json.Unmarshal(raw, &texts) == nil {
		return strings.Join(texts, "\n"), nil
	}
	var parts []struct{ Text string }
	if json.Unmarshal(raw, &parts) != nil {
		var part struct{ Text *string }
		if json.Unmarshal(raw, &part) != nil || part.Text == nil {
			return "", errors.New("a prompt must be text, in quotes")
		}
		return *part.Text, nil
	}
	texts = nil
	for _, part := range parts {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n"), nil
}
