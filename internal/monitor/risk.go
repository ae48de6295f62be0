package monitor

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/monitor/pressure"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// Growth that begins again after this long a pause is warned of again.
	rewarnAfter = time.Minute
	// Memory always grows during a load, so then it is warned of only from this share of its limit.
	loadingShare = 0.85
)

// risk is how near a server is to running out of memory.
type risk struct {
	instance string
	// limit follows all that counts toward the limit, and ram and vram what the server holds.
	limit, ram, vram pressure.Trend
	thrash           pressure.Thrash
	stall            pressure.Stall
	// stallWarned is set from a warning of the stall until it ends.
	stallWarned bool
	last        *sample.Usage
	lastAt      time.Duration
	// growing is the last warning, which holds while grew is set.
	growing string
	grew    bool
	grewAt  time.Duration
}

// threat is memory that is running out.
type threat struct {
	pressure.Forecast
	what, bound string
	room, total int64
	cause       deaths.Cause
}

func (r *risk) closeRound(s *server) {
	u := s.freshUsage()
	if s.found.Instance != r.instance || u == nil {
		*r = risk{instance: s.found.Instance}
	}
	if u == nil || u == r.last {
		return
	}
	r.thrash.Add(r.last, u, s.usageAt-r.lastAt)
	r.stall.Add(r.last, u, s.usageAt-r.lastAt)
	r.last, r.lastAt = u, s.usageAt
	r.warnOfStall(s)

	t, ok := r.nearest(s, u)
	r.grew = ok
	if !ok {
		return
	}
	news := r.growing == "" || s.host.now-r.grewAt > rewarnAfter
	r.grewAt = s.host.now
	r.growing = fmt.Sprintf("%s grows by %s a minute, and will reach %s in about %s", t.what, format.Size(int64(60*t.BytesPerSecond)), t.bound, timeLeft(t.Left))
	if news {
		s.warn(t, r.growing)
	}
}

// nearest is the bound that will be reached first, if any will be soon.
func (r *risk) nearest(s *server, u *sample.Usage) (nearest threat, found bool) {
	loading := s.moment().state == Loading
	consider := func(trend *pressure.Trend, bytes int64, t threat) {
		trend.Add(s.usageAt, bytes)
		var soon bool
		t.Forecast, soon = trend.Forecast(t.room, t.total)
		first := !found || t.Left < nearest.Left
		harmlessLoad := loading && float64(t.room) >= (1-loadingShare)*float64(t.total)
		if soon && first && !harmlessLoad {
			nearest, found = t, true
		}
	}
	swapped := maybe.Value(u.Swap)
	l := u.Limit
	if l != nil && u.Anonymous != nil {
		consider(&r.limit, l.Anonymous+swapped, threat{
			what: "memory", bound: "the " + l.Of + "'s " + format.Size(l.Bytes) + " limit",
			room: l.Bytes - l.Anonymous + l.SwapFree, total: l.Bytes, cause: deaths.Limit,
		})
	}
	m := s.host.machine
	if m != nil && u.Anonymous != nil && s.found.Local {
		what, onGPUs := "memory", s.gpuBytesInRAM()
		if onGPUs > 0 {
			what = "memory, shared with the GPU,"
		}
		consider(&r.ram, *u.Anonymous+swapped+onGPUs, threat{
			what: what, bound: "the end of the machine's " + format.Size(m.MemoryTotal),
			room: m.MemoryTotal - m.MemoryUsed + m.SwapTotal - m.SwapUsed, total: m.MemoryTotal, cause: deaths.Machine,
		})
	}
	// Servers fill a GPU on purpose as they load.
	gpu, held := s.fullestGPU()
	if held > 0 && !loading {
		consider(&r.vram, held, threat{
			what: "GPU memory", bound: fmt.Sprintf("the end of GPU%d's %s", gpu.Index, format.Size(*gpu.MemoryTotal)),
			room: *gpu.MemoryTotal - *gpu.MemoryUsed, total: *gpu.MemoryTotal, cause: deaths.GPUMemory,
		})
	} else {
		r.vram = pressure.Trend{}
	}
	return nearest, found
}

// fullestGPU is the one with the least room of those that the server uses, and what it holds there.
func (s *server) fullestGPU() (fullest sample.GPU, held int64) {
	for _, gpu := range s.host.gpus() {
		var bytes int64
		for _, p := range gpu.Processes {
			if p.Server == s.key && p.Bytes != nil {
				bytes += *p.Bytes
			}
		}
		if bytes == 0 || gpu.MemoryTotal == nil || gpu.MemoryUsed == nil {
			continue
		}
		if held == 0 || *gpu.MemoryTotal-*gpu.MemoryUsed < *fullest.MemoryTotal-*fullest.MemoryUsed {
			fullest, held = gpu, bytes
		}
	}
	return fullest, held
}

// setup is what advice to a running server is drawn from.
func (s *server) setup(cause deaths.Cause) deaths.Setup {
	f := s.found
	setup := deaths.Setup{Cause: cause, Limit: s.usage.Limit, Subject: sample.Subject{
		Engine: f.Engine, Container: f.Container, Unit: f.Unit, High: s.usage.High,
	}}
	if by := cmp.Or(s.usage.Limit, s.usage.High, &sample.Limit{}).SetBy; by != nil {
		setup.Subject.Runtime, setup.Subject.Unit, setup.Subject.UserUnit = by.Runtime, cmp.Or(by.Unit, f.Unit), by.UserUnit
	}
	if len(s.models) == 1 {
		m := s.models[0]
		setup.Subject.Model, setup.Subject.Settings, setup.Subject.Shape, setup.Context = m.Name, m.Settings, m.shape, m.Context
	}
	return setup
}

func (s *server) warn(t threat, message string) {
	setup := s.setup(t.cause)
	s.host.raise(Event{
		Kind: MemoryWarning, ServerID: new(s.id()), Model: maybe.NonZero(setup.Subject.Model), Confidence: Likely,
		Message: s.found.Name + ": " + message, Summary: message, SecondsLeft: new(math.Round(t.Left.Seconds())),
		Evidence: []string{format.Size(max(t.room, 0)) + " are left"}, AdviceSteps: deaths.Advise(setup),
	})
}

func timeLeft(d time.Duration) string {
	if d < 90*time.Second {
		return fmt.Sprintf("%.0f s", math.Ceil(d.Seconds()))
	}
	return fmt.Sprintf("%.0f min", d.Minutes())
}

// describeRisk runs last on a server's first entry.
func (s *server) describeRisk(e *Server) {
	if s.status.Health == sample.Down {
		e.Problem = maybe.NonZero(s.whyDown(s.status.Problem))
	}
	r := &s.host.record(s.key).risk
	r.describePressure(s, e)
	if r.grew {
		e.Notes = append(e.Notes, sample.Note{Code: sample.NoteMemoryGrowing, Message: "Its " + r.growing + "."})
	}
	if r.thrash.Thrashing() && e.State != Loading {
		how := "again and again"
		if rate := int64(r.thrash.BytesPerSecond); rate > 0 {
			how = "again, at " + format.Size(rate) + "/s"
		}
		e.Notes = append(e.Notes, sample.Note{
			Code: sample.NoteThrashing, Message: "Thrashing: its weights do not fit in memory and are read from disk " + how + ". Give it more, or use a smaller quant.",
		})
	}
}
