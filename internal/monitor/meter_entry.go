package monitor

import (
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// describe gives an entry its state, its rates and its slots.
func (m *meter) describe(e *Server) {
	r, logged := m.shown, m.runner.Logged()
	read := m.last != nil && !m.broken
	e.Pending = m.problem == "" && !r.blocked && !r.measured
	if m.problem != "" && !logged {
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteNoActivity, Message: "Its activity cannot be read: " + m.problem})
		return
	}
	showsRequests := read && (m.last.Running != nil || len(m.last.Slots) > 0)
	countsRequests := logged || showsRequests
	countsTokens := read && m.last.Generated != nil && r.measured
	showsRunning := read && running(m.last) > 0
	switch {
	case r.stalled:
		e.State = Stalled
	case r.blocked:
		e.State = Busy
	case !read && !logged:
		return
	case r.worked || m.running() > 0 || showsRunning:
		e.State = Busy
	case countsRequests || countsTokens:
		e.State = Idle
	}

	e.DecodeTokS, e.StreamTokS = rounded(r.Decode), rounded(r.Stream)
	e.PromptTokS, e.TTFTMs = rounded(r.prompts.Speed()), rounded(r.FirstTokenMs)
	if e.DecodeTokS == nil && e.State == Idle {
		e.DecodeTokS = new(0.0)
	}
	e.estimate(FigureDecodeTokS, r.DecodeGuessed && e.DecodeTokS != nil)
	e.estimate(FigureStreamTokS, r.StreamGuessed && e.StreamTokS != nil)
	e.estimate(FigurePromptTokS, r.prompts.Guessed && e.PromptTokS != nil)
	if logged {
		e.SlotsBusy = new(m.running())
	}
	switch {
	case r.blocked:
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteBlocked, Message: "Too busy to answer, as during a long prompt."})
	case read:
		m.describeReading(e)
	}
}

func (m *meter) describeReading(e *Server) {
	a := m.last
	e.Notes = append(e.Notes, a.Notes...)
	e.Queued, e.KVUsed = a.Queued, a.KVUsed
	if a.Running != nil || len(a.Slots) > 0 {
		e.SlotsBusy = new(running(a))
	}
	e.estimate(FigureSlotsBusy, a.Estimated && e.SlotsBusy != nil)
	for _, s := range m.runner.Slots() {
		slot := Slot{
			ID: s.ID, Phase: PhaseIdle, DecodeTokS: rounded(s.Speed),
			GeneratedTokens: s.Generated, HeldTokens: s.Held, ContextTokens: maybe.NonZero(s.Context),
		}
		switch s.State {
		case requests.Prompt:
			slot.Phase = PhasePrompt
		case requests.Decode:
			slot.Phase = PhaseDecode
		}
		e.Slots = append(e.Slots, slot)
	}
	if len(e.Slots) > 0 {
		e.SlotsTotal = new(int64(len(e.Slots)))
	}
}

// hint leaves one note on how to get better figures, or none where the log gives them all.
// logRead says that the server's log is being read, although it may have had no request yet.
func (m *meter) hint(e *Server, local, logRead bool) {
	aboutFlags := func(n sample.Note) bool {
		return n.Code == sample.NoteNoMetrics || n.Code == sample.NoteNoSlots || n.Code == sample.NoteNoRunner
	}
	hasSlots := m.last != nil && len(m.last.Slots) > 0
	switch {
	case m.runner.Logged():
		// Without slots, the speed of a reply under way is still missing.
		e.Notes = slices.DeleteFunc(e.Notes, func(n sample.Note) bool { return aboutFlags(n) && hasSlots })
	case logRead && !m.unlogged && hasSlots:
		e.Notes = slices.DeleteFunc(e.Notes, func(n sample.Note) bool { return n.Code == sample.NoteNoMetrics })
	case !m.unlogged || slices.ContainsFunc(e.Notes, aboutFlags):
	case local:
		e.note(sample.NoteNoLog, "Its log would tell of every request: send it to a file that you can read, or join the group systemd-journal.")
	default:
		e.note(sample.NoteNoLog, "Its log would tell of every request: run llmtop on its host, or use ssh://HOST.")
	}
}
