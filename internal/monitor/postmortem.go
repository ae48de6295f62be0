package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/inquest"
	"llmtop/internal/sample"
)

// nameIn is shorter than a row's name where a container's says it all.
func (r *record) nameIn(d sample.Death) string {
	if d.Container != "" && strings.HasPrefix(r.name, d.Container+" (") {
		return d.Container
	}
	if r.name == "" && d.Container != "" && d.Engine != "" && !strings.Contains(d.Container, d.Engine) {
		return d.Engine + " in container " + d.Container
	}
	return cmp.Or(r.name, d.Container, d.Unit, d.Engine, "a server")
}

func (r *record) tell(c *inquest.Case, d sample.Death) Event {
	p := &PostMortem{Restarts: d.Restarts, Memory: []MemoryPoint{}, Flags: []string{}, LogTail: []string{}}
	if earliest, vague := c.Earliest(); vague {
		p.Earliest, d.Loading = new(stamp(earliest)), false
	} else {
		pickLoad(c.At(), &d)
		r.recall(c.At(), &d, p)
	}
	if d.Loading {
		p.State = new(Loading)
	}
	if d.Settings != nil {
		p.Flags = append(p.Flags, d.Settings.Flags...)
		if context := d.Settings.Context; context != nil && *context > 0 {
			p.ContextTokens = context
		}
	}
	report := c.Report(&d, p.ContextTokens)
	if c.Cause() == inquest.Crash {
		report.Message += lastError(p.LogTail)
	}
	if report.Fatal && !d.Past {
		r.ending, r.ended = report.Message, d.At
	}
	p.Victim, p.KernelLines = report.Victim, report.KillerLines
	if report.LimitBytes > 0 {
		p.LimitBytes = &report.LimitBytes
	}
	e := Event{
		Time: c.At(), Kind: map[inquest.Cause]Kind{inquest.Memory: OOMKill, inquest.GPUMemory: GPUOOM, inquest.Crash: Crash}[c.Cause()],
		Model: maybe.NonZero(d.Model), Evidence: report.Evidence, Advice: maybe.NonZero(report.Advice), PostMortem: p,
		Message: r.nameIn(d) + ": " + report.Message,
	}
	if !c.Certain() {
		e.Confidence = Likely
	}
	return e
}

// lastError is the first of the errors that a log ends with; those after it only pass it on.
func lastError(tail []string) string {
	found := ""
	for _, line := range slices.Backward(tail[max(0, len(tail)-8):]) {
		if strings.Contains(line, "error") || strings.Contains(line, "failed") || strings.Contains(line, "GGML_ASSERT") {
			found = ": " + line
		} else if found != "" {
			break
		}
	}
	return found
}

// pickLoad takes from the log which model a death was about.
func pickLoad(at time.Time, d *sample.Death) {
	loads := slices.DeleteFunc(slices.Clone(d.Loads), func(l sample.Load) bool { return l.Began.After(at) })
	if len(loads) == 0 {
		return
	}
	last := loads[len(loads)-1]
	// An idle worker is ended to make room for a new one, so it is the new one that counts.
	if d.Loading = last.Done.IsZero() || last.Done.After(at); d.Loading && last.Worker {
		d.Model, d.Settings = last.Model, last.Settings
		return
	}
	alone := !slices.ContainsFunc(loads, func(l sample.Load) bool { return l.Model != last.Model })
	for _, l := range loads {
		if l.Worker && (l.Model == d.Model && l.Model != "" || d.Model == "" && alone) {
			d.Settings = l.Settings
		}
	}
	if alone && d.Model == "" {
		d.Model = last.Model
	}
}

// recall adds what was seen in the minute before a death.
func (r *record) recall(at time.Time, d *sample.Death, p *PostMortem) {
	for _, line := range d.Log {
		if line.At.Sub(at) < time.Second {
			p.LogTail = append(p.LogTail, line.Text)
		}
	}
	p.LogTail = p.LogTail[max(0, len(p.LogTail)-tailLines):]
	var last moment
	for _, m := range r.moments {
		if m.at.After(at) || at.Sub(m.at) > lookBack {
			continue
		}
		if m.usage != nil {
			p.Memory = append(p.Memory, MemoryPoint{stamp(m.at), m.usage.Memory, m.usage.Anonymous})
		}
		if m.state != Down {
			last = m
		}
	}
	if last.state == "" || d.Loading {
		return
	}
	p.State = &last.state
	for _, m := range last.models {
		if m.Name == d.Model || d.Model == "" && len(last.models) == 1 {
			d.Model, d.Settings = m.Name, cmp.Or(d.Settings, m.Settings)
			p.ContextTokens, p.SlotsBusy, p.SlotsTotal = m.Context, m.busy, m.Slots
		}
	}
}
