package monitor

import (
	"math"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// describePressure adds where a server is slowed down, and how long it waits for memory.
func (r *risk) describePressure(s *server, e *Server) {
	u := s.freshUsage()
	if u == nil {
		return
	}
	if u.High != nil {
		e.MemoryHighBytes = &u.High.Bytes
		e.MemoryLimitBytes = new(min(u.High.Bytes, maybe.Or(e.MemoryLimitBytes, math.MaxInt64)))
	}
	if share := r.stall.Share; share != nil {
		e.MemoryPressure = new(math.Round(*share*100) / 100)
	}
	switch {
	case r.stall.Throttled() && u.High != nil:
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteMemoryThrottled, Message: s.setup(deaths.Oomd).RaiseHigh()})
	case r.stall.Stalling() && e.State != Loading:
		message := "It " + r.waiting() + ". Free some RAM, or use a smaller quant."
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteMemoryPressure, Message: message})
	}
}

func (r *risk) waiting() string {
	return "waits for memory " + format.Fraction(maybe.Value(r.stall.Share)) + " of the time"
}

// warnOfStall warns once of a stall that can bring a kill while there is still room.
func (r *risk) warnOfStall(s *server) {
	if !r.stall.Stalling() {
		r.stallWarned = false
	}
	if !r.stall.Severe() || r.stallWarned {
		return
	}
	r.stallWarned = true
	summary := r.waiting()
	high := s.usage.High
	if high != nil && r.stall.Throttled() {
		summary += ", held at its " + format.Size(high.Bytes) + " MemoryHigh"
	}
	setup := s.setup(deaths.Oomd)
	l := s.usage.Limit
	if l != nil && nearLimit(l) {
		summary += ", at the " + l.Of + "'s " + format.Size(l.Bytes) + " limit"
		setup.Cause = deaths.Limit
	} else {
		summary += "; where systemd-oomd watches it, that ends in a kill"
	}
	s.host.raise(Event{
		Kind: MemoryWarning, ServerID: new(s.id()), Model: maybe.NonZero(setup.Subject.Model), Confidence: Likely,
		Message: s.found.Name + ": " + summary, Summary: summary,
		Evidence: []string{"cgroup: memory.pressure"}, AdviceSteps: deaths.Advise(setup),
	})
}
