package view

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench"
	"llmtop/internal/ui/draw"
)

// Form is a custom sweep being written. It keeps its text for the next time.
type Form struct {
	// Submit gets a plan that is sound, and the path of its dataset, if any.
	Submit func(plan bench.Plan, dataset string) tea.Cmd

	// base names the server, and the model that was selected.
	base           bench.Plan
	server, preset string
	fields         []field
	// at is 0 for the preset, and else counts the fields shown.
	at  int
	err error
}

// Begin readies the form for a server.
func (f *Form) Begin(base bench.Plan, server string) {
	if f.fields == nil {
		f.preset, f.fields = "grid", newFields()
	}
	f.base, f.server, f.at, f.err = base, server, 0, nil
}

// RefuseDataset shows why the dataset could not be read, at its field.
func (f *Form) RefuseDataset(err error) { f.err, f.at = err, len(f.shown()) }

// shown are the fields that the preset takes.
func (f *Form) shown() []*field {
	flags := append(slices.Clone(bench.PresetFlags(f.preset)), modelFlag)
	if f.preset == "load" {
		flags = append(flags, datasetFlag)
	}
	var shown []*field
	for i := range f.fields {
		if slices.Contains(flags, f.fields[i].flag) {
			shown = append(shown, &f.fields[i])
		}
	}
	return shown
}

// plan is what the form says. At an error the cursor goes to its field.
func (f *Form) plan() (plan bench.Plan, dataset string, err error) {
	plan = f.base
	plan.Preset = f.preset
	if f.preset == "models" {
		plan.Models = nil
	}
	for i, field := range f.shown() {
		text := strings.TrimSpace(field.input.Value())
		if field.flag == datasetFlag {
			dataset = text
			continue
		}
		if text == "" {
			continue
		}
		if err := field.set(&plan, text); err != nil {
			f.at = i + 1
			return plan, "", err
		}
	}
	return plan, dataset, plan.Validate()
}

// Type implements Popup. The form stays open, with its text, if anything in it is wrong.
func (f *Form) Type(msg tea.Msg) (tea.Cmd, bool) {
	name := ""
	if k, isKey := msg.(tea.KeyPressMsg); isKey {
		name = k.String()
	}
	rows := len(f.shown()) + 1
	switch {
	case name == "esc":
		return nil, true
	case name == "enter":
		plan, dataset, err := f.plan()
		f.err = err
		if err == nil {
			return f.Submit(plan, dataset), true
		}
	case name == "tab" || name == "down":
		f.at = (f.at + 1) % rows
	case name == "shift+tab" || name == "up":
		f.at = (f.at + rows - 1) % rows
	case f.at > 0:
		f.edit(msg)
	case name == "left":
		f.changePreset(-1)
	case name == "right" || name == "space":
		f.changePreset(1)
	}
	return nil, false
}

func (f *Form) changePreset(by int) {
	presets := bench.PresetNames()
	f.preset = presets[(slices.Index(presets, f.preset)+len(presets)+by)%len(presets)]
	f.err = nil
}

func (f *Form) edit(msg tea.Msg) {
	input := &f.shown()[f.at-1].input
	before := input.Value()
	*input, _ = input.Update(msg)
	if input.Value() != before {
		f.err = nil
	}
}

const labelWidth = 17

func (f *Form) label(row int, text string) draw.Line {
	if row == f.at {
		return draw.Say(draw.Accent, draw.PadRight("▸ "+text, labelWidth))
	}
	return draw.Say(draw.Dim, draw.PadRight("  "+text, labelWidth))
}

// presets lists them all where they fit, and else only the one chosen.
func (f *Form) presets(width int) draw.Line {
	line := f.label(0, "preset")
	for _, name := range bench.PresetNames() {
		if name == f.preset {
			line = line.Add(draw.Accent, "["+name+"]")
		} else {
			line = line.Add(draw.Faint, " "+name+" ")
		}
	}
	if line.Width() > width {
		return f.label(0, "preset").Add(draw.Accent, "◂ "+f.preset+" ▸")
	}
	return line
}

// Box implements Popup. It has the height of the longest form, so that it holds still as the preset changes.
func (f *Form) Box(env *Env, width, height int) string {
	const longest = 14
	theme := env.Theme
	width, height = popupWidth(width), min(longest, height-4)
	rows := []string{theme.Render(f.presets(width))}
	for i, field := range f.shown() {
		input := field.input
		input.Placeholder = field.example
		if field.flag == modelFlag && f.preset != "models" && len(f.base.Models) > 0 {
			input.Placeholder = draw.Printable(f.base.Models[0])
		}
		if f.at != i+1 {
			input.Blur()
		}
		name := strings.ReplaceAll(strings.TrimPrefix(field.flag, "--"), "-", " ")
		rows = append(rows, theme.Render(f.label(i+1, name))+InputView(theme, input, width-labelWidth))
	}
	words := draw.Wrap(width, nil, draw.Dim, purposes[f.preset]+" What is left empty takes its default.")
	if f.err != nil {
		words = draw.Wrap(width, draw.Say(draw.Bad, "× "), draw.Plain, f.err.Error())
	}
	keys := []draw.Line{KeyHint("enter", "start"), KeyHint("esc", "cancel"), KeyHint("↑↓", "field")}
	if f.at == 0 {
		keys = append(keys, KeyHint("←→", "preset"))
	}
	foot := theme.RenderAll(append(draw.AtMost(max(1, height-len(rows)-1), words), draw.Fit(width, "  ", keys...)))
	rows = slices.Concat(rows, make([]string, max(0, height-len(rows)-len(foot))), foot)
	return env.popup(width, draw.Prompt, "custom sweep of "+f.server, rows)
}
