package ui

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench"
)

// field is one of the form's, named for its flag of `llmtop bench`.
type field struct {
	flag, example string
	set           func(p *bench.Plan, text string) error
	input         textinput.Model
}

func counts(of func(*bench.Plan) *[]int64) func(*bench.Plan, string) error {
	return func(p *bench.Plan, text string) (err error) {
		*of(p), err = bench.ParseCounts(text)
		return err
	}
}

func oneCount(of func(*bench.Plan) *int64) func(*bench.Plan, string) error {
	return func(p *bench.Plan, text string) error {
		n, err := bench.ParseCounts(text)
		if err == nil && len(n) != 1 {
			return fmt.Errorf("%q is not one number", text)
		}
		if err == nil {
			*of(p) = n[0]
		}
		return err
	}
}

// datasetFlag's field sets nothing: its file is read off the loop, once the rest is sound.
const datasetFlag = "--dataset"

func fields() []field {
	return []field{
		{flag: "--model", example: "names, with commas", set: func(p *bench.Plan, text string) error {
			p.Models = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
			for i := range p.Models {
				p.Models[i] = strings.TrimSpace(p.Models[i])
			}
			return nil
		}},
		{flag: "--concurrency", example: "requests in flight, as in 1,2,4", set: counts(func(p *bench.Plan) *[]int64 { return &p.Concurrency })},
		{flag: "--prompt-tokens", example: "prompt lengths, as in 128,2k", set: counts(func(p *bench.Plan) *[]int64 { return &p.PromptTokens })},
		{flag: "--gen-tokens", example: "reply length, as in 128", set: oneCount(func(p *bench.Plan) *int64 { return &p.GenTokens })},
		{flag: "--repeat", example: "requests from each user, as in 3", set: oneCount(func(p *bench.Plan) *int64 { return &p.Repeat })},
		{flag: "--users", example: "steady users, as in 4", set: oneCount(func(p *bench.Plan) *int64 { return &p.Load.Users })},
		{flag: "--rate", example: "requests a second, in place of users", set: func(p *bench.Plan, text string) (err error) {
			p.Load.Rate, err = bench.ParseRate(text)
			return err
		}},
		{flag: "--duration", example: "how long, as in 30s", set: func(p *bench.Plan, text string) (err error) {
			p.Load.Duration, err = bench.ParseDuration(text)
			return err
		}},
		{flag: "--requests", example: "how many in all, as in 100", set: oneCount(func(p *bench.Plan) *int64 { return &p.Load.Requests })},
		{flag: datasetFlag, example: "a file of your own prompts"},
	}
}

var purposes = map[string]string{
	"quick":  "Speed for one user and for many, in about 30 seconds.",
	"depth":  "Speed and waiting time as the prompt grows to the context limit.",
	"models": "Loads each model in turn, all of them if none is named, and ranks them.",
	"grid":   "Every concurrency with every prompt length.",
	"load":   "Steady users, or arrivals at a rate, for a time or a number of requests.",
}

// form is a custom sweep being written. It keeps its text for the next time.
type form struct {
	open bool
	// base names the server, and the model that was selected.
	base   bench.Plan
	server string
	preset string
	fields []field
	// at is 0 for the preset, and else counts the fields shown.
	at  int
	err error
}

func (m *model) openForm(int) {
	f, s := &m.form, m.selectedServer()
	if f.fields == nil {
		f.preset, f.fields = "grid", fields()
		for i := range f.fields {
			f.fields[i].input = newInput("")
		}
	}
	f.open, f.base, f.server, f.at, f.err = true, planFor(s), s.Name, 0, nil
}

// shown are the fields that the preset takes.
func (f *form) shown() (shown []*field) {
	for i := range f.fields {
		flag := f.fields[i].flag
		if flag == "--model" || flag == datasetFlag && f.preset == "load" || slices.Contains(bench.PresetFlags(f.preset), flag) {
			shown = append(shown, &f.fields[i])
		}
	}
	return shown
}

// plan is what the form says. At an error the cursor goes to its field.
func (f *form) plan() (plan bench.Plan, dataset string, err error) {
	plan = f.base
	if plan.Preset = f.preset; f.preset == "models" {
		plan.Models = nil
	}
	for i, field := range f.shown() {
		if text := strings.TrimSpace(field.input.Value()); field.flag == datasetFlag {
			dataset = text
		} else if text != "" {
			if err := field.set(&plan, text); err != nil {
				f.at = i + 1
				return plan, "", err
			}
		}
	}
	return plan, dataset, plan.Validate()
}

// submit leaves the form open, with its text, if anything in it is wrong.
func (m *model) submit() tea.Cmd {
	f := &m.form
	plan, dataset, err := f.plan()
	if f.err, f.open = err, err != nil; f.open {
		return nil
	}
	if dataset == "" {
		return m.checkSweep(plan)
	}
	return m.beforeSweep("reading the prompts", func(ctx context.Context) result {
		err := m.options.ReadDataset(ctx, &plan, dataset)
		return func(m *model) tea.Cmd {
			if err == nil {
				return m.checkSweep(plan)
			}
			f.open, f.err, f.at = true, err, len(f.shown())
			return nil
		}
	})
}

func (m *model) pressInForm(k tea.KeyPressMsg) tea.Cmd {
	f := &m.form
	rows, presets := len(f.shown())+1, bench.PresetNames()
	switch name := k.String(); {
	case name == "esc":
		f.open = false
	case name == "enter":
		return m.submit()
	case name == "tab" || name == "down":
		f.at = (f.at + 1) % rows
	case name == "shift+tab" || name == "up":
		f.at = (f.at + rows - 1) % rows
	case f.at > 0:
		f.edit(k)
	case name == "left":
		f.preset, f.err = presets[(slices.Index(presets, f.preset)+len(presets)-1)%len(presets)], nil
	case name == "right" || name == "space":
		f.preset, f.err = presets[(slices.Index(presets, f.preset)+1)%len(presets)], nil
	}
	return nil
}

func (f *form) edit(msg tea.Msg) {
	if f.at > 0 {
		input := &f.shown()[f.at-1].input
		before := input.Value()
		if *input, _ = input.Update(msg); input.Value() != before {
			f.err = nil
		}
	}
}

func (f *form) draw(screen area) {
	const labels, mostFields = 17, 7
	w := min(screen.w-4, 72)
	words := wrap(w-6, nil, dim, purposes[f.preset]+" What is left empty takes its default.")
	if f.err != nil {
		words = wrap(w-6, say(bad, "× "), plain, f.err.Error())
	}
	shown := f.shown()
	// The height is that of the longest form, so that it holds still as the preset changes.
	a := popUp(screen, w, 1+mostFields+5, promptHue, "custom sweep of "+f.server)
	presets := say(dim, padRight("  preset", labels-1))
	for _, name := range bench.PresetNames() {
		if name == f.preset {
			presets = presets.add(accent, "["+name+"]")
		} else {
			presets = presets.add(faint, " "+name+" ")
		}
	}
	a.write(0, 0, presets)
	a.row(f.at).tint(selected)
	for i, field := range shown {
		a.write(2, i+1, say(dim, strings.ReplaceAll(strings.TrimPrefix(field.flag, "--"), "-", " ")))
		box, example := a.part(rect{labels, i + 1, a.w, 1}), field.example
		if field.flag == "--model" && f.preset != "models" && len(f.base.Models) > 0 {
			example = f.base.Models[0]
		}
		if field.input.Value() == "" {
			box.write(0, 0, say(faint, example))
		}
		if f.at == i+1 {
			drawInput(box, &field.input)
		} else {
			box.write(0, 0, say(plain, field.input.Value()))
		}
	}
	a.put(0, f.at, '▸', accent)
	top := max(len(shown)+1, a.h-2-len(words))
	a.part(rect{0, top, a.w, a.h - 1 - top}).writeLines(words)
	keys := []line{keyHint("enter", "start"), keyHint("esc", "cancel"), keyHint("↑↓", "field")}
	if f.at == 0 {
		keys = append(keys, keyHint("←→", "preset"))
	}
	a.write(0, a.h-1, fit(a.w, "  ", keys...))
}
