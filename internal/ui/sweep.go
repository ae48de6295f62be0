package ui

import (
	"context"
	"errors"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// sweep is the one on screen, if any, and the form for the next.
type sweep struct {
	panel  *view.SweepPanel
	cancel context.CancelFunc
	form   view.Form
	// endedAt is when the last one did. Requests up to then can have been its own.
	endedAt time.Time
}

func (s *sweep) running() bool { return s.panel != nil && !s.panel.Ended }

// showsSweep is true in the views that have the sweep's panel under them.
func (m *model) showsSweep() bool {
	return m.sweep.panel != nil && m.page == nil && (m.tab == serverTab || m.sweep.running())
}

func (m *model) sweepActions() []view.Action {
	panel := m.sweep.panel
	if m.sweep.running() && m.tab != serverTab { // where Esc means back
		return nil
	}
	if m.sweep.running() {
		return []view.Action{view.On(view.KeyEscape, "cancel the sweep", func() {
			panel.Cancelled = true
			m.sweep.cancel()
		})}
	}
	return []view.Action{
		view.Start(view.KeyOpen, "report", func() tea.Cmd { return m.env.OpenReport(m.runStore(), panel.Run.ID) }),
		view.On(view.KeyEscape, "close", func() { m.sweep.panel = nil }),
	}
}

func (m *model) canSweep() bool {
	s := m.scene.Servers.Selected()
	reachable := s != nil && s.State != monitor.Down && m.scene.HostOf(s).Problem == nil
	return m.options.Sweeper != nil && reachable && !m.sweep.running() && m.measure == nil
}

func planFor(s *monitor.Server) bench.Plan {
	plan := bench.Plan{Servers: []string{s.ID}}
	if s.Model != nil {
		plan.Models = []string{*s.Model}
	}
	return plan
}

func (m *model) quickSweep() tea.Cmd { return m.checkSweep(planFor(m.scene.Servers.Selected())) }

func (m *model) openForm() {
	s, form := m.scene.Servers.Selected(), &m.sweep.form
	form.Begin(planFor(s), s.Name)
	form.Submit = m.submitForm
	m.popup = form
}

func (m *model) submitForm(plan bench.Plan, dataset string) tea.Cmd {
	if dataset == "" {
		return m.checkSweep(plan)
	}
	return m.beforeSweep("reading the prompts", func(ctx context.Context) view.Result {
		err := m.options.ReadDataset(ctx, &plan, dataset)
		return func() tea.Cmd {
			if err == nil {
				return m.checkSweep(plan)
			}
			m.sweep.form.RefuseDataset(err)
			m.popup = &m.sweep.form
			return nil
		}
	})
}

// openPanel shows what is being done for a sweep, and returns the context that Esc ends.
func (m *model) openPanel(doing string) (context.Context, *view.SweepPanel) {
	ctx, cancel := context.WithCancel(m.ctx)
	if m.sweep.cancel != nil {
		m.sweep.cancel()
	}
	m.sweep.panel, m.sweep.cancel = &view.SweepPanel{Progress: bench.Progress{Doing: doing}}, cancel
	m.ShowServer()
	return ctx, m.sweep.panel
}

// beforeSweep runs a step that leads to a sweep. What is cancelled leads to nothing.
func (m *model) beforeSweep(doing string, step func(context.Context) view.Result) tea.Cmd {
	ctx, panel := m.openPanel(doing)
	return m.Job(func() view.Result {
		then := step(ctx)
		return func() tea.Cmd {
			m.sweep.panel = nil
			if panel.Cancelled {
				return nil
			}
			return then()
		}
	})
}

// checkSweep starts a sweep, after asking about whatever it would disturb or cannot put back.
func (m *model) checkSweep(plan bench.Plan) tea.Cmd {
	return m.beforeSweep("looking at the server", func(ctx context.Context) view.Result {
		questions, err := m.options.Sweeper.CheckSweep(ctx, plan)
		return func() tea.Cmd {
			if err != nil {
				m.env.Fail("no sweep", err)
				return nil
			}
			if len(questions) == 0 && m.usedLately(plan) {
				questions = []sample.Note{{Message: "This server has had a request in the last minute. The next would wait for the sweep, and spoil its figures."}}
			}
			if len(questions) == 0 {
				return m.startSweep(plan)
			}
			dialog := &view.Dialog{Hue: draw.Warn, Title: "sweep now?", Verb: "sweep anyway", Yes: func() tea.Cmd { return m.startSweep(plan) }}
			for _, question := range questions {
				dialog.Paragraphs = append(dialog.Paragraphs, question.Message)
			}
			m.Ask(dialog)
			return nil
		}
	})
}

// usedLately finds a caller that is only between two requests, which a look at the server would miss.
func (m *model) usedLately(plan bench.Plan) bool {
	list, since := &m.scene.Requests, m.scene.Now().Add(-time.Minute)
	for i := list.InFlight(); i < list.Len() && list.At(i).Ended().After(since); i++ {
		r := list.At(i)
		if slices.Contains(plan.Servers, r.Shared.ServerID) && r.Started().After(m.sweep.endedAt) {
			return true
		}
	}
	return false
}

func (m *model) startSweep(plan bench.Plan) tea.Cmd {
	ctx, panel := m.openPanel("starting")
	panel.Run.Preset = plan.Preset
	m.scene.SetPaused(false)
	m.scene.Follow()
	progress := func(p bench.Progress) {
		m.send(view.Result(func() tea.Cmd {
			if !panel.Ended {
				panel.Progress = p
			}
			return nil
		}))
	}
	return m.Job(func() view.Result {
		run, err := m.options.Sweeper.Sweep(ctx, plan, progress)
		return func() tea.Cmd {
			failure := "no sweep"
			if panel.Run.ID != "" {
				failure = "sweep interrupted"
			}
			panel.Run, panel.Ended = run.Outline(), true
			m.sweep.endedAt = m.scene.Latest.Time.Add(2 * m.scene.Interval) // its last requests are dated when a round finds them
			if !panel.Cancelled || !errors.Is(err, context.Canceled) {
				panel.Err = err
			}
			if run.ID != "" {
				return m.runs.Load()
			}
			m.sweep.panel = nil
			if panel.Err != nil {
				m.env.Fail(failure, err)
			}
			return nil
		}
	})
}
