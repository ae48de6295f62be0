package monitor

import (
	"time"

	"llmtop/internal/sample"
)

const (
	stallAfter = time.Minute
	// A server that takes this much of a core is working, whatever it shows.
	workingPercent = 20
	// Servers are left in silence for over a second, however short the interval.
	slowestPace = 1250 * time.Millisecond
	// An idle server answers well within this.
	idleAnswer = 300 * time.Millisecond
)

// rates are the figures of a model's last round.
type rates struct {
	decode, stream, prompt, ttft *float64
	slots                        []*float64
	guessed, promptGuessed       bool
	measured, worked             bool
	// blocked is set while an answer is overdue.
	blocked, stalled bool
}

// closeRound turns the round's work into rates. A round with no reading keeps
// the last ones, until the next is overdue.
func (m *meter) closeRound(now, interval time.Duration, working bool) {
	pace := max(interval, slowestPace)
	w := m.open
	m.open = work{}
	patience := slowestPace
	if working && m.last != nil && running(m.last) == 0 { // its last word, "idle", no longer holds
		patience = idleAnswer
	}
	switch blocked := m.asking && now-m.askedAt > patience; {
	case w.span > 0:
		m.shown = w.rates()
	case blocked || now-m.lastAt > 3*pace || now < m.lastAt:
		m.shown = rates{blocked: blocked}
	default:
		m.shown.prompt, m.shown.ttft, m.shown.blocked = nil, nil, false
	}

	held := m.shown.blocked || (m.last != nil && running(m.last) > 0)
	// A long prompt shows no progress on most builds.
	unseen := m.shown.blocked || m.last == nil || m.prompting(m.last)
	if !held || (unseen && working) || (unseen && !m.shown.blocked && !showsPrompts(m.last)) {
		m.progressAt = now
	}
	m.shown.stalled = held && now-max(m.progressAt, 0) >= stallAfter
}

func showsPrompts(a *sample.Activity) bool {
	return a != nil && (a.SlotSteps != nil || a.Generated != nil || anyHeld(a.Slots))
}

func (w work) rates() rates {
	r := rates{measured: true, guessed: w.guessed, promptGuessed: w.promptGuessed, worked: w.tokens > 0 || w.prompt > 0}
	if !w.blind {
		r.decode = ratio(w.tokens, w.span.Seconds())
	}
	if w.prompt > 0 {
		r.prompt = ratio(w.prompt, w.promptSeconds)
	}
	r.ttft = ratio(1000*w.waited, w.firstTokens)
	var sum, streams float64
	for _, slot := range w.slots {
		rate := ratio(float64(slot.tokens), slot.span.Seconds())
		if r.slots = append(r.slots, rate); rate != nil {
			sum, streams = sum+*rate, streams+1
		}
	}
	if w.streams > 0 && r.decode != nil && w.tokens > 0 {
		sum, streams = *r.decode, float64(w.streams)
	}
	r.stream = ratio(sum, streams)
	return r
}

func (m *meter) describe(e *Server) {
	r, a := m.shown, m.last
	e.Pending = m.problem == "" && !r.blocked && !r.measured
	switch {
	case m.problem != "":
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteNoActivity, Message: "Its activity cannot be read: " + m.problem})
		return
	case r.stalled:
		e.State = Stalled
	case r.blocked:
		e.State = Busy
	case a == nil || m.broken:
		return
	case r.worked || running(a) > 0:
		e.State = Busy
	case a.Running != nil || len(a.Slots) > 0 || (a.Generated != nil && r.measured):
		e.State = Idle
	}
	if r.blocked {
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteBlocked, Message: "Too busy to answer, as during a long prompt."})
		return
	}
	if a == nil {
		return
	}
	e.Notes = append(e.Notes, a.Notes...)
	e.DecodeTokS, e.StreamTokS, e.PromptTokS, e.TTFTMs = r.decode, r.stream, r.prompt, r.ttft
	if e.DecodeTokS == nil && e.State == Idle {
		e.DecodeTokS = new(0.0)
	}
	e.Queued, e.KVUsed = a.Queued, a.KVUsed
	if a.Running != nil || len(a.Slots) > 0 {
		e.SlotsBusy = new(running(a))
	}
	if len(a.Slots) > 0 {
		e.SlotsTotal = new(int64(len(a.Slots)))
	}
	for i := range m.ledger.tracks {
		slot := m.ledger.tracks[i].describe()
		if i < len(r.slots) && slot.Phase == PhaseDecode {
			slot.DecodeTokS = r.slots[i]
		}
		e.Slots = append(e.Slots, slot)
	}
	e.estimate(FigureDecodeTokS, r.guessed && e.DecodeTokS != nil)
	e.estimate(FigureStreamTokS, r.guessed && e.StreamTokS != nil)
	e.estimate(FigurePromptTokS, r.promptGuessed && e.PromptTokS != nil)
	e.estimate(FigureSlotsBusy, a.Estimated && e.SlotsBusy != nil)
}

func (t *track) describe() Slot {
	slot := Slot{ID: t.ID, Phase: t.phase()}
	if t.Context > 0 {
		slot.ContextTokens = new(t.Context)
	}
	if t.Busy {
		slot.GeneratedTokens, slot.HeldTokens = new(t.counted), t.Held
	}
	return slot
}
