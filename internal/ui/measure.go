package ui

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// measurement is one of bandwidth that is under way.
type measurement struct {
	what   string
	since  time.Time
	cancel context.CancelFunc
}

func (m *model) measuringLine(width int) draw.Line {
	seconds := format.Seconds(m.scene.Latest.Time.Sub(m.measure.since).Seconds())
	doing := draw.Say(draw.Ceiling, "● ").Add(draw.Plain, "Measuring "+m.measure.what+"… ").Add(draw.Dim, seconds)
	return draw.Fit(width, "   ", doing, view.KeyHint("esc", "cancel"))
}

func (m *model) canMeasure() bool {
	host := m.hostInView()
	reachable := host != nil && host.Problem == nil
	return m.options.Measure != nil && reachable && !m.sweep.running() && m.measure == nil
}

// toMeasure is the memory that holds the selected model. Where none is loaded, it is the host's GPUs: an empty one measures best.
func (m *model) toMeasure() (host string, gpus []int) {
	if s := m.scene.Servers.Selected(); s != nil && s.Model != nil {
		return s.Host, s.GPUs
	}
	h := m.hostInView()
	for _, g := range h.GPUs {
		if g.Measurable && g.ForModels {
			gpus = append(gpus, g.Index)
		}
	}
	return h.Name, gpus
}

// askToMeasure asks first if a server is at work on that host.
func (m *model) askToMeasure() tea.Cmd {
	host, gpus := m.toMeasure()
	start := func() tea.Cmd { return m.startMeasuring(host, gpus) }
	for _, s := range m.scene.Latest.Servers {
		atWork := s.State == monitor.Busy || s.State == monitor.Loading
		if s.Host == host && atWork {
			warning := fmt.Sprintf("%s is %s. Measuring would slow it for a few seconds, and the result could come out too low.", s.Name, s.State)
			m.Ask(&view.Dialog{Hue: draw.Warn, Title: "measure now?", Verb: "measure anyway", Yes: start, Paragraphs: []string{warning}})
			return nil
		}
	}
	return start()
}

func (m *model) startMeasuring(host string, gpus []int) tea.Cmd {
	devices := []string{"RAM"}
	if len(gpus) > 0 {
		devices = nil
	}
	for _, index := range gpus {
		devices = append(devices, fmt.Sprint("GPU", index))
	}
	ctx, cancel := context.WithCancel(m.ctx)
	m.measure = &measurement{strings.Join(devices, ", ") + " on " + host, m.scene.Latest.Time, cancel}
	return m.Job(func() view.Result {
		defer cancel()
		summary, err := m.options.Measure(ctx, host, gpus)
		return func() tea.Cmd {
			m.measure = nil
			switch {
			case errors.Is(err, context.Canceled):
				m.Tell(draw.Dim, "Measuring was cancelled.")
			case err != nil:
				m.env.Fail("not measured", err)
			default:
				m.Tell(draw.Good, summary)
			}
			return nil
		}
	})
}
