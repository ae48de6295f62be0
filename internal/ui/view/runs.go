package view

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// Runs is the sixth view: the saved runs, over the selected one's steps.
type Runs struct {
	*Env
	store   RunStore
	all     []record.Run
	damaged []error
	// listings counts the times that the runs were read.
	listings int
	list     list
	// baseline is the id of the run that the next one picked is compared with.
	baseline string

	drawn    string
	drawnFor runsState
}

type runsState struct {
	width, height, at, listings int
	baseline                    string
	theme                       *draw.Theme
}

// NewRuns returns the sixth view.
func NewRuns(env *Env, store RunStore) *Runs { return &Runs{Env: env, store: store} }

// Load reads the list again.
func (v *Runs) Load() tea.Cmd {
	if v.store.List == nil {
		return nil
	}
	return v.Job(func() Result {
		all, damaged := v.store.List()
		return func() tea.Cmd {
			if len(all) != len(v.all) {
				v.list = list{}
			}
			v.all, v.damaged = all, damaged
			v.listings++
			return nil
		}
	})
}

// Arrange implements View. The view is drawn here, and only when it has changed.
func (v *Runs) Arrange(width, height int) {
	room, preview := draw.Rect{W: width, H: height}, draw.Rect{}
	damaged := v.damagedLines()
	room.CutBottom(len(damaged))
	if len(v.all) > 0 {
		preview = room.CutBottom(max(room.H*2/5, room.H-max(len(v.all), 4)-3))
	}
	_, rows := listRows(room)
	v.list.arrange(rows, len(v.all))
	state := runsState{width, height, v.list.at, v.listings, v.baseline, v.Theme}
	if state == v.drawnFor {
		return
	}
	inside := room.Inside()
	parts := []string{v.boxed(width, draw.Accent, "runs", v.list.place(), exactly(v.listRows(inside.W), inside.W, inside.H))}
	if len(v.all) > 0 {
		run, inside := &v.all[v.list.at], preview.Inside()
		verdict := v.Theme.RenderAll(draw.AtMost(max(1, inside.H/2), outcome(run, inside.W)))
		steps := v.stepRows(run, inside.W)
		body := slices.Concat(steps[:min(len(steps), max(0, inside.H-len(verdict)-1))], []string{""}, verdict)
		parts = append(parts, v.boxed(width, draw.Prompt, run.Preset, draw.Say(draw.Faint, run.ID), exactly(body, inside.W, inside.H)))
	}
	if len(damaged) > 0 {
		parts = append(parts, exactly(v.Theme.RenderAll(damaged), width, len(damaged)))
	}
	v.drawn, v.drawnFor = strings.Join(parts, "\n"), state
}

func (v *Runs) damagedLines() []draw.Line {
	var lines []draw.Line
	for _, err := range v.damaged[:min(len(v.damaged), 3)] {
		lines = append(lines, draw.Say(draw.Bad, " × ").Add(draw.Plain, err.Error()))
	}
	more := len(v.damaged) - len(lines)
	if more > 0 {
		lines = append(lines, draw.Say(draw.Dim, fmt.Sprintf("   llmtop runs names %d more.", more)))
	}
	return lines
}

func (v *Runs) listRows(width int) []string {
	note := func(text string) []string { return []string{"", v.Theme.Render(draw.Say(draw.Dim, " "+text))} }
	switch {
	case v.store.List == nil && v.Recorded:
		return note("A recording has no runs. On the live screen, b starts one.")
	case v.store.List == nil:
		return note("Runs cannot be kept here: llmtop doctor says why.")
	case v.listings == 0:
		return note("Reading the runs…")
	case len(v.all) == 0:
		return note("No sweep has been run yet: b starts one.")
	}
	g := grid{
		titles:   []string{" ", "STARTED", "PRESET", "STATUS", "MODEL", "ONE USER", "PEAK TOK/S", "ENGINE", "HARDWARE", "FLAGS"},
		figures:  []string{"ONE USER", "PEAK TOK/S"},
		selected: v.list.at - v.list.top + 1,
	}
	v.list.each(func(i int, _ draw.Rect) {
		mark := cell(draw.Accent, " ")
		if i == v.list.at {
			mark.Text = "▸"
		}
		if v.all[i].ID == v.baseline {
			mark = cell(draw.Warn, "●")
		}
		g.rows = append(g.rows, append([]draw.Span{mark}, runCells(&v.all[i], width)...))
	})
	return g.render(v.Theme, width)
}

// leadOf is the one subject that a run's row tells of: the first in its ranking, or else its first.
func leadOf(run *record.Run) record.Setup {
	if len(run.Ranking) > 0 {
		first := run.Setup(run.Ranking[0].Subject)
		if first != nil {
			return *first
		}
	}
	if len(run.Setups) == 0 {
		return record.Setup{}
	}
	return run.Setups[0]
}

// speeds are one user's, and the peak throughput where there were ever more users. A cold step counts for neither.
func speeds(steps []record.Step) (one, peak *float64) {
	crowded := false
	for _, step := range steps {
		if step.Name == summary.Cold {
			continue
		}
		if one == nil && step.Concurrency == 1 {
			one = step.Summary.DecodeTokS.Mean
		}
		if maybe.Or(step.Summary.ThroughputTokS, 0) > maybe.Or(peak, 0) {
			peak = step.Summary.ThroughputTokS
		}
		crowded = crowded || step.Concurrency != 1
	}
	if !crowded {
		return one, nil
	}
	return one, peak
}

func runCells(run *record.Run, width int) []draw.Span {
	setup := leadOf(run)
	name := draw.Shorten(subjectName(setup.Subject), width/5)
	if len(run.Setups) > 1 {
		name += fmt.Sprintf(" +%d", len(run.Setups)-1)
	}
	one, peak := speeds(run.StepsOf(setup.Subject))
	hardware := maybe.Or(setup.Hardware, record.Hardware{})
	device := maybe.Or(hardware.CPU, "")
	if len(hardware.GPUs) > 0 {
		device = format.GPUName(hardware.GPUs[0])
	}
	return []draw.Span{
		cell(draw.Dim, run.Started.Local().Format("Jan _2 15:04")),
		cell(draw.Plain, run.Preset),
		statusCell(run),
		cell(draw.Plain, name),
		cell(draw.Strong, format.Figure(one, format.Rate)),
		cell(draw.Strong, format.Figure(peak, format.Rate)),
		cell(draw.Dim, draw.Shorten(setup.Engine+" "+maybe.Or(setup.Version, ""), 24)),
		cell(draw.Dim, draw.Shorten(device, 24)),
		cell(draw.Dim, draw.Shorten(strings.Join(setup.Flags, " "), 60)),
	}
}

// View implements View.
func (v *Runs) View() string { return v.drawn }

// Actions implements View.
func (v *Runs) Actions() []Action {
	if len(v.all) == 0 {
		return nil
	}
	id := v.all[v.list.at].ID
	actions := []Action{v.list.moving(func() {}), Start(KeyOpen, "report", v.open)}
	switch {
	case v.baseline != "":
		actions = append(actions, Start(KeyCompare, "compare with the marked run", v.compare), On(KeyEscape, "unmark", func() { v.baseline = "" }))
	case len(v.all) > 1:
		actions = append(actions, On(KeyCompare, "mark to compare", func() { v.baseline = id }))
	}
	return append(actions, v.saving(v.store, id)...)
}

func (v *Runs) open() tea.Cmd { return v.OpenReport(v.store, v.all[v.list.at].ID) }

func (v *Runs) compare() tea.Cmd {
	baseline, other := v.baseline, v.all[v.list.at].ID
	v.baseline = ""
	if baseline == other {
		return nil
	}
	// The list is newest first, and a change is told from the older run to the newer.
	markedAt := slices.IndexFunc(v.all, func(run record.Run) bool { return run.ID == baseline })
	if markedAt < v.list.at {
		baseline, other = other, baseline
	}
	return v.OpenReport(v.store, baseline, other)
}

// Point implements View.
func (v *Runs) Point(p Pointer) tea.Cmd {
	_, open := v.list.point(p)
	if open {
		return v.open()
	}
	return nil
}
