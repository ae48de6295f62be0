package ui

import (
	"context"
	"errors"
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// Sweeper puts load on servers. Both methods block.
type Sweeper interface {
	// CheckSweep gives what the user must agree to first.
	CheckSweep(context.Context, bench.Plan) ([]sample.Note, error)
	// Sweep returns once it has put back what it changed, also when ctx ends.
	Sweep(context.Context, bench.Plan, func(bench.Progress)) (record.Run, error)
}

// sweep is the one on screen, from its key until its results are closed.
type sweep struct {
	bench.Progress
	// cancel is nil once it has ended.
	cancel    context.CancelFunc
	cancelled bool
	err       error
}

func sweeping(m *model) bool   { return m.sweep != nil && m.sweep.cancel != nil }
func hasResults(m *model) bool { return m.sweep != nil && m.sweep.cancel == nil }
func canSweep(m *model) bool {
	s := m.selectedServer()
	return m.options.Sweeper != nil && s != nil && s.State != monitor.Down && m.hostOf(s).Problem == nil && !sweeping(m) && !measuring(m)
}

func planFor(s *monitor.Server) bench.Plan {
	plan := bench.Plan{Servers: []string{s.ID}}
	if s.Model != nil {
		plan.Models = []string{*s.Model}
	}
	return plan
}

func (m *model) quickSweep(int) tea.Cmd { return m.checkSweep(planFor(m.selectedServer())) }

// beforeSweep runs a step that leads to a sweep, in its panel. What is cancelled leads to nothing.
func (m *model) beforeSweep(doing string, step func(context.Context) result) tea.Cmd {
	ctx, cancel := context.WithCancel(m.ctx)
	s := &sweep{cancel: cancel}
	s.Doing, m.sweep = doing, s
	return m.job(func() result {
		defer cancel()
		then := step(ctx)
		return func(m *model) tea.Cmd {
			if m.sweep = nil; s.cancelled {
				return nil
			}
			return then(m)
		}
	})
}

// checkSweep starts a sweep, after asking about whatever it would disturb.
func (m *model) checkSweep(plan bench.Plan) tea.Cmd {
	return m.beforeSweep("looking at the server", func(ctx context.Context) result {
		questions, err := m.options.Sweeper.CheckSweep(ctx, plan)
		return func(m *model) tea.Cmd {
			switch {
			case err != nil:
				m.fail("no sweep", err)
			case len(questions) == 0:
				return m.startSweep(plan)
			default:
				m.dialog = &dialog{hue: warn, title: "sweep now?", verb: "sweep anyway", yes: func() tea.Cmd { return m.startSweep(plan) }}
				for _, q := range questions {
					m.dialog.paragraphs = append(m.dialog.paragraphs, q.Message)
				}
			}
			return nil
		}
	})
}

func (m *model) startSweep(plan bench.Plan) tea.Cmd {
	ctx, cancel := context.WithCancel(m.ctx)
	s := &sweep{cancel: cancel}
	s.Doing, s.Run.Preset, m.sweep, m.paused = "starting", plan.Preset, s, false
	m.window.follow()
	return m.job(func() result {
		defer cancel()
		run, err := m.options.Sweeper.Sweep(ctx, plan, func(p bench.Progress) {
			m.send(result(func(*model) tea.Cmd {
				if s.cancel != nil {
					s.Progress = p
				}
				return nil
			}))
		})
		return func(m *model) tea.Cmd {
			failure := "no sweep"
			if s.Run.ID != "" {
				failure = "sweep interrupted"
			}
			s.Run, s.cancel = run.Outline(), nil
			if !s.cancelled || !errors.Is(err, context.Canceled) {
				s.err = err
			}
			if run.ID == "" {
				if m.sweep = nil; s.err != nil {
					m.fail(failure, err)
				}
			}
			return nil
		}
	})
}

func (m *model) cancelSweep(int) {
	m.sweep.cancelled = true
	m.sweep.cancel()
}

// lines gives the steps, and what stands under them: the progress, or at the end the verdict.
func (s *sweep) lines(w int) (steps, foot []line) {
	steps = stepLines(&s.Run, w)
	if s.cancel == nil {
		foot = outcome(&s.Run, w)
		if s.err != nil && s.Run.Error == nil {
			foot = append(foot, wrap(w, say(bad, "× "), plain, s.err.Error())...)
		}
		return steps, foot
	}
	doing := s.doing()
	// The bar has one of two lengths, so that it holds still as the counts grow.
	bar := min(w/3, 40)
	if bar+7+doing.width() > w {
		bar = w / 8
	}
	return steps, []line{append(meter(bar, s.Fraction, promptHue).add(plain, padLeft(fraction(s.Fraction), 5)+"  "), doing...)}
}

// doing is the step under way, and how many of its requests have ended.
func (s *sweep) doing() line {
	if s.cancelled {
		return say(dim, "cancelling, and putting back what was changed")
	}
	l := say(dim, s.Doing)
	if s.Done > 0 {
		l = append(l.add(faint, " · "), fact("", whole(float64(s.Done-s.Failed)), " done")...)
	}
	if s.Failed > 0 {
		l = l.add(faint, " · ").add(bad, whole(float64(s.Failed))+" failed")
	}
	return l
}

// rows is the height that it asks for. While it runs, there is room for the steps to come;
// a load test has only one, at its end.
func (s *sweep) rows(w int) int {
	steps, foot := s.lines(w)
	if s.cancel != nil && s.Run.Preset != "load" {
		return max(len(steps), 5) + len(foot)
	}
	return max(1, len(steps)+len(foot))
}

func (s *sweep) draw(panel area) {
	facts := []line{say(plain, s.Run.Preset)}
	if s.cancel == nil {
		facts = append(facts, statusCell(&s.Run), say(faint, s.Run.ID))
	}
	a := panel.panel(promptHue, "sweep", facts...)
	steps, foot := s.lines(a.w)
	foot = foot[:min(len(foot), max(1, a.h-2))]
	// The heading stays, over the newest steps.
	if room := a.h - len(foot); len(steps) > room {
		steps = slices.Delete(steps, min(1, max(room, 0)), len(steps)-max(room-1, 0))
	}
	if a.writeLines(steps); len(steps) == 0 && s.cancel != nil {
		a.part(rect{0, 0, a.w, a.h - len(foot)}).centre(say(faint, "Each step's figures appear here as it ends."))
	}
	a.part(rect{0, a.h - len(foot), a.w, len(foot)}).writeLines(foot)
}
