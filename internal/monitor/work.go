package monitor

import (
	"time"

	"llmtop/internal/sample"
)

// work is what was done in the readings of one round.
type work struct {
	span   time.Duration
	tokens float64
	// guessed is set when tokens is an estimate, and blind when they cannot be told.
	guessed, blind bool
	// streams is the number of requests that generated throughout, where slots do not tell.
	streams int64

	prompt, promptSeconds float64
	promptGuessed         bool
	firstTokens, waited   float64
	slots                 []slotWork
}

type slotWork struct {
	tokens int64
	span   time.Duration
}

// between works out what was done from one reading to the next, and adds it to the totals.
func (m *meter) between(before, a *sample.Activity, span time.Duration) work {
	w := work{span: span, firstTokens: growth(before.FirstTokens, a.FirstTokens), waited: growth(before.FirstTokenSeconds, a.FirstTokenSeconds)}
	if n := running(a); n == running(before) && len(a.Slots) == 0 {
		w.streams = n
	}
	steps := m.ledger.advance(a.Slots, a.Finished != nil)
	m.countGenerated(before, a, steps, &w)
	m.countPrompt(before, a, steps, &w)
	t := m.totals
	for _, c := range []struct {
		total         **float64
		before, after *float64
	}{
		{&t.cached, before.PromptCached, a.PromptCached},
		{&t.drafted, before.Drafted, a.Drafted},
		{&t.accepted, before.DraftAccepted, a.DraftAccepted},
		{&t.preemptions, before.Preemptions, a.Preemptions},
	} {
		if c.after != nil {
			add(c.total, growth(c.before, c.after))
		}
	}
	return w
}

func (m *meter) countGenerated(before, a *sample.Activity, steps []progress, w *work) {
	var finished float64
	if before.Finished != nil && a.Finished != nil {
		finished = growth(&before.Finished.Value, &a.Finished.Value)
	}
	switch {
	case a.Pace != nil:
		add(&m.totals.generated, growth(before.Generated, a.Generated))
		w.tokens, w.guessed, w.blind = growth(new(0.0), a.Pace.Tokens), true, a.Pace.Tokens == nil
		return
	case a.Generated != nil:
		w.tokens, w.guessed = growth(before.Generated, a.Generated), a.Estimated
		m.totals.estimated = m.totals.estimated || a.Estimated
	case len(a.Slots) > 0:
		var ended []int64
		w.slots = make([]slotWork, len(steps))
		for i, p := range steps {
			if w.tokens += float64(p.tokens); p.steady {
				w.slots[i] = slotWork{p.tokens, w.span}
			}
			ended = append(ended, p.ended...)
			m.totals.estimated = m.totals.estimated || p.hasty && a.Finished == nil
		}
		if a.Finished != nil {
			w.tokens += m.ledger.settle(finished, a.Finished.Step, ended)
		}
	case a.Finished != nil:
		add(&m.totals.generated, finished)
		// A prompt is booked at its first token; past six digits a short one may not show.
		unbooked := a.Prompt != nil && *a.Prompt < 1e6 && growth(before.Prompt, a.Prompt) == 0 && finished == 0
		if m.onlyPrompts = unbooked && (m.onlyPrompts || running(before) == 0); !m.onlyPrompts {
			w.fromSteps(before, a, finished)
		}
		return
	default:
		w.blind = true
		return
	}
	add(&m.totals.generated, w.tokens)
}

// fromSteps gives a speed where only finished requests are counted: a busy slot
// makes one token in each batch.
func (w *work) fromSteps(before, a *sample.Activity, finished float64) {
	// Embedding requests take batches too, and generate nothing.
	embedding := a.Finished.Value == 0 && before.Prompt != nil && *before.Prompt > 0 && growth(before.Prompt, a.Prompt) > 0
	switch {
	case running(before) == 0 && running(a) == 0:
		w.tokens = finished
	case before.SlotSteps == nil || a.SlotSteps == nil || embedding:
		w.blind = true
	default:
		w.tokens, w.guessed = growth(before.SlotSteps, a.SlotSteps), true
	}
}

func (m *meter) countPrompt(before, a *sample.Activity, steps []progress, w *work) {
	if a.Prompt != nil {
		w.prompt = growth(before.Prompt, a.Prompt)
		add(&m.totals.prompt, w.prompt)
		if w.promptSeconds = growth(before.PromptSeconds, a.PromptSeconds); a.PromptSeconds == nil {
			w.promptSeconds, w.promptGuessed = m.prompts.seconds(a, w), true
		} else if most := (m.lastAt - m.promptFrom).Seconds(); w.promptSeconds > most && most > 0 {
			// Older builds book a shared batch's time once for each slot.
			w.promptSeconds, w.promptGuessed = most, true
		}
		if w.prompt == 0 {
			w.promptSeconds, w.promptGuessed = 0, false
		}
		return
	}
	for i, p := range steps {
		if a.Slots[i].Computed == nil {
			continue
		}
		add(&m.totals.prompt, float64(p.computed))
		if a.Slots[i].Cached != nil {
			add(&m.totals.cached, float64(p.cached))
		}
		if p.prompting && p.computed > 0 {
			w.prompt, w.promptSeconds, w.promptGuessed = w.prompt+float64(p.computed), w.span.Seconds(), true
		}
	}
}

func (w *work) add(more work) {
	w.span += more.span
	w.tokens += more.tokens
	w.prompt += more.prompt
	w.promptSeconds += more.promptSeconds
	w.firstTokens += more.firstTokens
	w.waited += more.waited
	w.guessed, w.blind, w.promptGuessed = w.guessed || more.guessed, w.blind || more.blind, w.promptGuessed || more.promptGuessed
	w.streams, w.slots = more.streams, more.slots
}
