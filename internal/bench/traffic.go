package bench

import (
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
	if err != nil || i < 0 {
		if i < 0 && len(status.Models) > 0 && !status.Several {
			s.meter = nil
		}
		return sample.Activity{}
	}
	model := ""
	if status.Several {
		model = status.Models[i].Name
	}
	activity, _ := s.meter.Activity(ctx, model)
	return activity
}

// foreign says what shows that others used the server during a step, or is empty.
func (s *subject) foreign(step record.Step, before, after sample.Activity, from, to time.Time) string {
	busy := func(a sample.Activity) bool {
		return slices.ContainsFunc(a.Slots, func(s sample.Slot) bool { return s.Busy })
	}
	// A request that was given up can hold its slot a while, and its tokens are in no record.
	clean := step.Summary.Failed == 0 && !slices.ContainsFunc(s.steps(), func(earlier record.Step) bool { return earlier.Summary.Failed > 0 })
	slotBusy := busy(before) || busy(after)
	if clean && slotBusy {
		s.crowded = true
		return "a slot was busy with a request that was not ours"
	}
	ours := float64(maybe.Value(step.Summary.GenTokens))
	counts := clean && ours > 0
	if counts && before.Finished != nil && after.Finished != nil {
		if extra := after.Finished.Value - before.Finished.Value - ours; extra > 2*after.Finished.Step+ours/100 {
			return fmt.Sprintf("the server generated %.0f tokens besides ours", extra)
		}
	}
	// The first reading covers a round that began before the step.
	readings := s.server.view.during(from, to)
	readings = readings[min(1, len(readings)):]
	for i, r := range readings {
		for _, entry := range r.entries {
			if entry.Model != nil && *entry.Model != s.name.Model && working(entry) {
				return *entry.Model + " was at work too"
			}
		}
		entry := entryOf(r.entries, s.name.Model)
		// Slots and queue are read apart, so one request can show in both.
		if held := max(maybe.Value(entry.SlotsBusy), maybe.Value(entry.Queued)); clean && step.Concurrency > 0 && held > step.Concurrency {
			return fmt.Sprintf("the server held %d requests, of which at most %d were ours", held, step.Concurrency)
		}
		first := entryOf(readings[0].entries, s.name.Model).GeneratedTokens
		if counts && i > 0 && first != nil && float64(maybe.Value(entry.GeneratedTokens)-*first) > ours*1.1+10 {
			return "the server generated more tokens than ours"
		}
	}
	// Ollama's queue is out of sight, but its timings leave the wait over.
	for _, r := range step.Requests {
		if clean && step.Concurrency == 1 && r.LoadMs != nil && r.Server.PromptMs != nil {
			if wait := maybe.Value(r.TTFTMs) - *r.LoadMs - *r.Server.PromptMs; wait > 500+*r.Server.PromptMs/4 {
				return fmt.Sprintf("a lone request waited %.1f s for its turn", wait/1000)
			}
		}
	}
	return ""
}
