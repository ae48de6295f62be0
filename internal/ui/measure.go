package ui

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
)

func canMeasure(m *model) bool {
	return m.options.Measure != nil && len(m.shown.Hosts) > 0 && !sweeping(m)
}

// measure measures the memory that holds the selected model, after asking if a server is at work there.
func (m *model) measure(int) tea.Cmd {
	if m.measuring != "" {
		return nil
	}
	host, what := m.shown.Hosts[0].Name, "RAM"
	var gpus []int
	if s := m.selectedServer(); s != nil {
		host, gpus = s.Host, s.GPUs
	}
	if len(gpus) > 0 {
		what = "GPU" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(gpus), "[]")), ", GPU")
	}
	start := func() tea.Cmd {
		m.measuring = what + " on " + host
		return m.job(func() result {
			summary, err := m.options.Measure(m.ctx, host, gpus)
			return func(m *model) tea.Cmd {
				if m.measuring = ""; err != nil {
					m.fail("not measured", err)
				} else {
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
