package ui

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

// runs are the saved ones, as last listed.
type runs struct {
	all     []record.Run
	damaged []error
	listed  bool
}

func canList(m *model) bool { return m.options.Runs != nil }
func hasRuns(m *model) bool { return len(m.runs.all) > 0 }

func (m *model) listRuns(int) tea.Cmd {
	m.view, m.list, m.runs = runsView, list{}, runs{}
	return m.job(func() result {
		all, damaged := m.options.Runs()
		return func(m *model) tea.Cmd {
			m.runs = runs{all, damaged, true}
			return nil
		}
	})
}

func (m *model) runInView() *record.Run { return &m.runs.all[min(m.list.at, len(m.runs.all)-1)] }

func (m *model) openListedRun(int) tea.Cmd { return m.openRun(m.runInView().ID) }
func (m *model) openSweptRun(int) tea.Cmd  { return m.openRun(m.sweep.Run.ID) }

func (m *model) drawRuns(body area) {
	g := grid{text: 5, tail: 2, titles: []string{"STARTED", "PRESET", "STATUS", "MODEL", "ENGINE", "ONE USER", "PEAK TOK/S", "HARDWARE", "FLAGS"}}
	for i := range m.runs.all {
		g.rows = append(g.rows, runCells(&m.runs.all[i], body.w))
	}
	// The speeds come before the engine where there is no room for both.
	if body.w < 110 {
		for _, row := range g.rows {
			row[4].text = ""
		}
	}
	empty := "Reading the runs…"
	if m.runs.listed {
		empty = "No sweep has been run yet: b starts one."
	}
	var damaged []line
	for _, err := range m.runs.damaged[:min(len(m.runs.damaged), 3)] {
		damaged = append(damaged, say(bad, "× ").add(plain, err.Error()))
	}
	if more := len(m.runs.damaged) - len(damaged); more > 0 {
		damaged = append(damaged, say(dim, fmt.Sprintf("  llmtop runs names %d more.", more)))
	}
	lines := g.lines(body.w - 6)
	if body = body.caption(len(damaged), damaged); hasRuns(m) {
		body = body.caption(2+body.h/30, outcome(m.runInView(), body.w-2))
	}
	m.list.draw(body, "runs", empty, len(g.rows), lines[0], func(skip, _ int) []line { return lines[1+skip:] })
}

// leadOf is the one subject that a run's row tells of: its winner, or else its first.
func leadOf(run *record.Run) record.Setup {
	if len(run.Ranking) > 0 {
		if winner := run.Setup(run.Ranking[0].Subject); winner != nil {
			return *winner
		}
	}
	if len(run.Setups) == 0 {
		return record.Setup{}
	}
	return run.Setups[0]
}

// speeds are one user's, and the peak throughput where there were ever more users. A cold step counts for neither.
func speeds(steps []record.Step) (one, most *float64) {
	crowded := false
	for _, step := range steps {
		if step.Name == summary.Cold {
			continue
		}
		if one == nil && step.Concurrency == 1 {
			one = step.Summary.DecodeTokS.Mean
		}
		if maybe.Or(step.Summary.ThroughputTokS, 0) > maybe.Or(most, 0) {
			most = step.Summary.ThroughputTokS
		}
		crowded = crowded || step.Concurrency != 1
	}
	if !crowded {
		return one, nil
	}
	return one, most
}

func runCells(run *record.Run, w int) []span {
	setup := leadOf(run)
	name := shorten(subjectName(setup.Subject), w/5)
	if len(run.Setups) > 1 {
		name += fmt.Sprintf(" +%d", len(run.Setups)-1)
	}
	one, most := speeds(run.StepsOf(setup.Subject))
	hardware := ""
	if h := setup.Hardware; h != nil {
		if hardware = maybe.Or(h.CPU, ""); len(h.GPUs) > 0 {
			hardware = shortGPUName(h.GPUs[0])
		}
	}
	return []span{
		{dim, run.Started.Local().Format("Jan _2 15:04")}, {plain, run.Preset}, statusCell(run)[0], {plain, name},
		{dim, shorten(setup.Engine+" "+maybe.Or(setup.Version, ""), 24)}, {strong, figure(one, rate)}, {strong, figure(most, rate)},
		{dim, shorten(hardware, 24)}, {dim, shorten(strings.Join(setup.Flags, " "), 60)},
	}
}
