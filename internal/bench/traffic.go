package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// traffic reads the server while none of its work is ours. It is empty for one that cannot tell.
func (s *subject) traffic(ctx context.Context) sample.Activity {
	if s.meter == nil {
		return sample.Activity{}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	status, err := s.meter.Status(ctx)
	i := slices.IndexFunc(status.Models, func(m sample.Model) bool { return savedName(m.Name) == s.name.Model && m.Metered })
	neverMetered := i < 0 && len(status.Models) > 0 && !status.Several
	if neverMetered {
		s.meter = nil
	}
	if err != nil || i < 0 {
		return sample.Activity{}
	}
	model := ""
	if status.Several {
		model = status.Models[i].Name
	}
	activity, _ := s.meter.Activity(ctx, model)
	return activity
}

// otherTraffic says what shows that others used the server during a step, or is empty.
func (s *subject) otherTraffic(step record.Step, before, after sample.Activity, from, to time.Time) string {
	// The first reading covers a round that began before the step.
	readings := s.server.view.during(from, to)
	readings = readings[min(1, len(readings)):]
	otherModel := otherModelAtWork(readings, s.name.Model)

	// A failed request can hold its slot a while, and its tokens are in no record, so it would pass for another's.
	hasFailures := func(step record.Step) bool { return step.Summary.Failed > 0 }
	if hasFailures(step) || slices.ContainsFunc(s.steps(), hasFailures) {
		return otherModel
	}
	if anySlotBusy(before) || anySlotBusy(after) {
		s.crowded = true
		return "a slot was busy with a request that was not ours"
	}
	return cmp.Or(extraFinishedTokens(step, before, after), otherModel, extraWork(step, readings, s.name.Model), unexplainedWait(step))
}

func anySlotBusy(a sample.Activity) bool {
	return slices.ContainsFunc(a.Slots, func(s sample.Slot) bool { return s.Busy })
}

func otherModelAtWork(readings []reading, model string) string {
	for _, r := range readings {
		for _, entry := range r.entries {
			if entry.Model != nil && *entry.Model != model && working(entry) {
				return *entry.Model + " was at work too"
			}
		}
	}
	return ""
}

// extraFinishedTokens holds the server's counter, read before and after the step, against the step's own tokens.
func extraFinishedTokens(step record.Step, before, after sample.Activity) string {
	ours := float64(maybe.Value(step.Summary.GenTokens))
	if ours == 0 || before.Finished == nil || after.Finished == nil {
		return ""
	}
	extra := after.Finished.Value - before.Finished.Value - ours
	tolerance := 2*after.Finished.Step + ours/100
	if extra <= tolerance {
		return ""
	}
	return fmt.Sprintf("the server generated %.0f tokens besides ours", extra)
}

// extraWork looks in the monitor's readings for more requests or tokens than the step had.
func extraWork(step record.Step, readings []reading, model string) string {
	if len(readings) == 0 {
		return ""
	}
	ours := float64(maybe.Value(step.Summary.GenTokens))
	atStart := entryOf(readings[0].entries, model).GeneratedTokens
	for _, r := range readings {
		entry := entryOf(r.entries, model)
		// Slots and queue are read apart, so one request can show in both.
		held := max(maybe.Value(entry.SlotsBusy), maybe.Value(entry.Queued))
		if step.Concurrency > 0 && held > step.Concurrency {
			return fmt.Sprintf("the server held %d requests, of which at most %d were ours", held, step.Concurrency)
		}
		generated := float64(maybe.Value(entry.GeneratedTokens) - maybe.Value(atStart))
		if ours > 0 && atStart != nil && generated > ours*1.1+10 {
			return "the server generated more tokens than ours"
		}
	}
	return ""
}

// unexplainedWait finds a queue that the server does not show, as Ollama's: its own timings leave that wait out.
func unexplainedWait(step record.Step) string {
	if step.Concurrency != 1 {
		return ""
	}
	for _, r := range step.Requests {
		if r.LoadMs == nil || r.Server.PromptMs == nil {
			continue
		}
		waitMs := maybe.Value(r.TTFTMs) - *r.LoadMs - *r.Server.PromptMs
		if waitMs > 500+*r.Server.PromptMs/4 {
			return fmt.Sprintf("a lone request waited %.1f s for its turn", waitMs/1000)
		}
	}
	return ""
}
