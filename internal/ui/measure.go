package ui

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
)

type measurement struct {
	what   string
	since  time.Time
	cancel context.CancelFunc
}

func measuring(m *model) bool { return m.measurement != nil }

func (m *model) drawMeasurement(a area) {
	keys := fit(a.w, "  ", keyHint("esc", "cancel"), keyHint("q", "quit"))
	seconds := fmt.Sprintf(" %.0f s", max(0, m.latest.Time.Sub(m.measurement.since).Seconds()))
	a.part(rect{0, 0, a.w - keys.width() - 2, 1}).write(0, 0, say(ceilingHue, "● ").add(plain, "Measuring "+m.measurement.what+"…").add(dim, seconds))
	a.writeRight(0, keys)
}

func canMeasure(m *model) bool {
	return m.options.Measure != nil && len(m.shown.Hosts) > 0 && m.hostInView().Problem == nil && !sweeping(m)
}

// toMeasure takes the host's GPUs where no model is loaded: an empty one measures best.
func (m *model) toMeasure() (host string, gpus []int) {
	if s := m.selectedServer(); s != nil && s.Model != nil {
		return s.Host, s.GPUs
	}
	h := m.hostInView()
	for _, g := range h.GPUs {
		if g.Measurable {
			gpus = append(gpus, g.Index)
		}
	}
	return h.Name, gpus
}

// measure measures the memory that holds the selected model, after asking if a server is at work there.
func (m *model) measure(int) tea.Cmd {
	if measuring(m) {
		return nil
	}
	host, gpus := m.toMeasure()
	what := "RAM"
	if len(gpus) > 0 {
		what = "GPU" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(gpus), "[]")), ", GPU")
	}
	start := func() tea.Cmd {
		ctx, cancel := context.WithCancel(m.ctx)
		m.measurement = &measurement{what + " on " + host, m.latest.Time, cancel}
		return m.job(func() result {
			defer cancel()
			summary, err := m.options.Measure(ctx, host, gpus)
			return func(m *model) tea.Cmd {
				switch m.measurement = nil; {
				case errors.Is(err, context.Canceled):
					m.tell(dim, "Measuring was cancelled.")
				case err != nil:
					m.fail("not measured", err)
				default:
					m.tell(good, summary)
				}
				return nil
			}
		})
	}
	for _, s := range m.latest.Servers {
		if s.Host == host && (s.State == monitor.Busy || s.State == monitor.Loading) {
			m.dialog = &dialog{hue: warn, title: "measure now?", verb: "measure anyway", yes: start, paragraphs: []string{
				fmt.Sprintf("%s is %s. Measuring would slow it for a few seconds, and the result could come out too low.", s.Name, s.State),
			}}
			return nil
		}
	}
	return start()
}
