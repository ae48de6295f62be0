package view

import (
	"fmt"
	"strings"

	"charm.land/bubbles/v2/textinput"

	"llmtop/internal/bench"
	"llmtop/internal/ui/draw"
)

// field is one of the form's, named for its flag of `llmtop bench`.
type field struct {
	flag, example string
	set           func(p *bench.Plan, text string) error
	input         textinput.Model
}

const (
	modelFlag = "--model"
	// datasetFlag's field sets nothing: its file is read off the screen's goroutine, once the rest is sound.
	datasetFlag = "--dataset"
)

func newFields() []field {
	fields := []field{
		{flag: modelFlag, example: "names, with commas", set: setModels},
		{flag: "--concurrency", example: "requests in flight, as in 1,2,4", set: counts(func(p *bench.Plan) *[]int64 { return &p.Concurrency })},
		{flag: "--prompt-tokens", example: "prompt lengths, as in 128,2k", set: counts(func(p *bench.Plan) *[]int64 { return &p.PromptTokens })},
		{flag: "--gen-tokens", example: "reply length, as in 128", set: oneCount(func(p *bench.Plan) *int64 { return &p.GenTokens })},
		{flag: "--repeat", example: "requests from each user, as in 3", set: oneCount(func(p *bench.Plan) *int64 { return &p.Repeat })},
		{flag: "--turns", example: "turns of each conversation, as in 6", set: oneCount(func(p *bench.Plan) *int64 { return &p.Turns })},
		{flag: "--users", example: "steady users, as in 4", set: oneCount(func(p *bench.Plan) *int64 { return &p.Load.Users })},
		{flag: "--rate", example: "requests a second, in place of users", set: setRate},
		{flag: "--duration", example: "how long, as in 30s", set: setDuration},
		{flag: "--requests", example: "how many in all, as in 100", set: oneCount(func(p *bench.Plan) *int64 { return &p.Load.Requests })},
		{flag: datasetFlag, example: "a file of your own prompts"},
	}
	for i := range fields {
		fields[i].input = NewInput("")
	}
	return fields
}

var purposes = map[string]string{
	"quick":  "Speed for one user and for many, in about 30 seconds.",
	"agent":  "Conversations that grow over a shared start: first token by turn, and the cached share.",
	"depth":  "Speed and waiting time as the prompt grows to the context limit.",
	"models": "Loads each model in turn, all of them if none is named, and ranks them.",
	"grid":   "Every concurrency with every prompt length.",
	"load":   "Steady users, or arrivals at a rate, for a time or a number of requests.",
}

func setModels(p *bench.Plan, text string) error {
	p.Models = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
	for i := range p.Models {
		p.Models[i] = strings.TrimSpace(p.Models[i])
	}
	return nil
}

func setRate(p *bench.Plan, text string) (err error) {
	p.Load.Rate, err = bench.ParseRate(text)
	return err
}

func setDuration(p *bench.Plan, text string) (err error) {
	p.Load.Duration, err = bench.ParseDuration(text)
	return err
}

func counts(of func(*bench.Plan) *[]int64) func(*bench.Plan, string) error {
	return func(p *bench.Plan, text string) (err error) {
		*of(p), err = bench.ParseCounts(text)
		return err
	}
}

func oneCount(of func(*bench.Plan) *int64) func(*bench.Plan, string) error {
	return func(p *bench.Plan, text string) error {
		numbers, err := bench.ParseCounts(text)
		if err != nil {
			return err
		}
		if len(numbers) != 1 {
			return fmt.Errorf("%q is not one number", text)
		}
		*of(p) = numbers[0]
		return nil
	}
}

// NewInput is a line of text to type in.
func NewInput(value string) textinput.Model {
	input := textinput.New()
	input.Prompt, input.CharLimit = "", 200
	input.KeyMap.Paste.SetEnabled(false) // it would run a clipboard program; the terminal's paste works
	input.SetStyles(textinput.Styles{})  // a cursor that does not blink wakes nothing
	input.SetValue(value)
	input.Focus()
	return input
}

// InputView draws an input in the theme's colours. It takes a copy, so the input stays as it is.
func InputView(theme *draw.Theme, input textinput.Model, width int) string {
	state := textinput.StyleState{Placeholder: theme.Style(draw.Faint)}
	input.SetStyles(textinput.Styles{Focused: state, Blurred: state})
	input.SetWidth(width - 1)
	input.SetCursor(input.Position()) // which scrolls to it
	return exactly([]string{input.View()}, width, 1)
}
