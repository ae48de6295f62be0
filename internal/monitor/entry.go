package monitor

import (
	"cmp"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// entries describes a server: once for each model, or once if it has none.
func (s *server) entries() []Server {
	if s.host.linkProblem != "" {
		return []Server{s.entry(Down, "its host is out of reach")}
	}
	var out []Server
	var models []*model
	switch s.status.Health {
	case "":
		out = append(out, s.entry(Down, "has not answered yet"))
		out[0].Pending = true
		justStarted := s.late && s.found.Instance != ""
		if justStarted {
			out[0].State, out[0].Problem = Loading, nil
		}
	case sample.Down, sample.Unauthorized:
		out = append(out, s.entry(State(s.status.Health), s.status.Problem))
	default:
		models = s.models
		for _, m := range models {
			out = append(out, s.modelEntry(m))
		}
	}
	if len(out) == 0 {
		out = append(out, s.emptyEntry())
	}
	s.describeCalls(out)
	s.describeUsage(&out[0])
	for i, m := range models {
		s.describeCeiling(m, &out[i])
	}
	if len(models) == 0 {
		s.describeCeiling(nil, &out[0])
		// With no model to show, the totals are those of the last one.
		s.host.totalsOf(s.key, "").latest.describe(&out[0])
	}
	s.describeRisk(&out[0])
	return out
}

func (s *server) entry(state State, problem string) Server {
	return Server{
		Sweeping: s.host.totalsOf(s.key, "").sweeping,
		ID:       s.id(), Name: s.found.Name, Host: s.host.name, URL: maybe.NonZero(s.found.URL), Engine: maybe.NonZero(s.found.Engine),
		Version: maybe.NonZero(s.status.Version), Container: maybe.NonZero(s.found.Container), State: state, Problem: maybe.NonZero(problem),
		Flags: []string{}, Slots: []Slot{}, GPUs: []int{}, Estimated: []Figure{},
		Notes: append([]sample.Note{}, s.found.Notes...),
	}
}

func (s *server) emptyEntry() Server {
	switch {
	case s.status.Health != sample.Ready:
		return s.entry(State(s.status.Health), "")
	case !s.status.Several:
		return s.entry(Up, "")
	}
	e := s.entry(Idle, "")
	e.DecodeTokS = new(0.0)
	if round := s.tracking.unlisted; round.Worked {
		e.State, e.DecodeTokS = Busy, nil
		if round.Rates != nil {
			e.DecodeTokS, e.StreamTokS = rounded(round.Rates.Decode), rounded(round.Rates.Stream)
			e.estimate(FigureDecodeTokS, round.Rates.DecodeGuessed && e.DecodeTokS != nil)
		}
	}
	return e
}

func (s *server) modelEntry(m *model) Server {
	e := s.entry(Up, "")
	e.Model, e.Quant = maybe.NonZero(m.Name), maybe.NonZero(m.Quant)
	if m.shape != nil && m.shape.Quant != "" {
		e.Quant = &m.shape.Quant
	}
	e.ModelBytes, e.ContextTokens, e.SlotsTotal = cmp.Or(m.LoadedBytes, m.WeightBytes), m.Context, m.Slots
	if m.LoadedBytes != nil && m.VRAMBytes != nil {
		e.GPUShare = ratio(float64(*m.VRAMBytes), float64(*m.LoadedBytes))
	}
	if !m.Expires.IsZero() {
		e.ExpiresAt = new(m.Expires)
	}
	if m.Settings != nil && m.Settings.Flags != nil {
		e.Flags = m.Settings.Flags
	}
	e.LoggedFlags = m.LoggedFlags
	e.Notes = append(e.Notes, m.Notes...)
	m.meter.totals.describe(&e)
	m.latencies.describe(&e, s.host.now)

	switch {
	case m.Health == sample.Down:
		e.State, e.Problem = Down, new("its runner has gone, though the model is still listed: the next request loads it again")
	case m.Health == sample.Sleeping:
		e.State, e.DecodeTokS = Sleeping, new(0.0)
	case m.Health != sample.Ready:
		e.State = State(m.Health)
	case m.Metered || m.meter.runner.Logged():
		m.meter.describe(&e)
		m.meter.hint(&e, s.found.Local, s.tracking.runners.Logged())
		if e.KVUsed == nil {
			e.KVUsed = poolUsed(e.Slots, m.Settings)
		}
	}
	return e
}

// poolUsed is the share of the KV cache that running requests hold. Slots that
// share a pool each report all of it, so it takes the flags to know its size.
func poolUsed(slots []Slot, settings *sample.Settings) *float64 {
	sizeUnknown := len(slots) > 1 && settings == nil
	if len(slots) == 0 || sizeUnknown {
		return nil
	}
	var held, pool int64
	known := false
	for _, slot := range slots {
		heldUnknown := slot.Phase != PhaseIdle && slot.HeldTokens == nil
		if slot.ContextTokens == nil || heldUnknown {
			return nil
		}
		if slot.HeldTokens != nil {
			held, known = held+*slot.HeldTokens, true
		}
		if settings != nil && settings.SharedPool {
			pool = 0
		}
		pool += *slot.ContextTokens
	}
	if !known {
		return nil
	}
	if settings != nil && settings.SharedPool {
		pool = maybe.Or(settings.PoolTokens, pool)
	}
	return ratio(float64(min(held, pool)), float64(pool))
}

// A reading this many rounds old is of processes that have ended.
const usageRounds = 2

func (s *server) freshUsage() *sample.Usage {
	// A daemon takes up to a second to answer, however short the rounds are.
	if s.host.now-s.usageAt > usageRounds*max(s.host.interval, time.Second) {
		return nil
	}
	return s.usage
}

func (s *server) describeUsage(e *Server) {
	u := s.freshUsage()
	if u == nil {
		return
	}
	e.CPUPercent, e.MemoryBytes = s.cpuPercent, &u.Memory
	e.AnonymousBytes, e.MappedBytes, e.SwapBytes = u.Anonymous, u.Mapped, u.Swap
	if u.Limit != nil {
		e.MemoryLimitBytes = &u.Limit.Bytes
	}
}
