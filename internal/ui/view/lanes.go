package view

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// phase is what a caller was doing in a column of time. Where it did several things, the later constant shows.
type phase uint8

const (
	resting phase = iota
	replying
	prompting
	waiting
)

// caller sums the listed requests of one name.
type caller struct {
	name                      string
	working, queued, requests int
	prompt, cached, generated float64
	// cachedOf is the length of the prompts of which it is known how much was cached.
	cachedOf float64
	// estimated is set where a count is an estimate, or is missing from the sums.
	estimated bool
	lane      []phase
}

// callerList sums requests by their callers, in the order in which those first come.
type callerList struct {
	all    []*caller
	byName map[string]*caller
}

func (l *callerList) of(r *monitor.Request) *caller {
	name := callerName(r)
	c := l.byName[name]
	if c != nil {
		return c
	}
	if l.byName == nil {
		l.byName = map[string]*caller{}
	}
	c = &caller{name: name}
	l.byName[name], l.all = c, append(l.all, c)
	return c
}

// first are up to n callers, the named ones before the unknown. They are sorted by name, so that their rows hold still.
func (l *callerList) first(n int) []*caller {
	if len(l.all) > n {
		l.all = slices.DeleteFunc(l.all, func(c *caller) bool { return c.name == format.Unknown })
	}
	callers := l.all[:min(len(l.all), n)]
	slices.SortFunc(callers, func(a, b *caller) int { return cmp.Compare(a.name, b.name) })
	return callers
}

// laneStays is how long a caller keeps its lane after its last request, so that the charts seldom change their height.
const laneStays = 10 * time.Minute

// lanesOf are up to n of a server's newest callers, with what each did along an axis. There are none unless one has a name.
func (e *Env) lanesOf(s *monitor.Server, x scene.Axis, n int) []*caller {
	var callers callerList
	begins := x.Start(0)
	oldest := begins.Add(-laneStays)
	for i := range e.Requests.Len() {
		r := e.Requests.At(i)
		over := r.Shared.State.Ended()
		if over && r.Ended().Before(oldest) {
			break
		}
		if !servedBy(r.Shared, s) {
			continue
		}
		inView := !over || !r.Ended().Before(begins)
		if inView {
			callers.of(r.Shared).add(r, x, e.Now())
		} else if r.Shared.Caller != nil {
			callers.of(r.Shared)
		}
	}
	named := slices.ContainsFunc(callers.all, func(c *caller) bool { return c.name != format.Unknown })
	if !named {
		return nil
	}
	return callers.first(n)
}

func orZero(v float64) float64 {
	if math.IsNaN(v) {
		return 0
	}
	return v
}

func (c *caller) add(r *scene.Request, x scene.Axis, now time.Time) {
	state := r.Shared.State
	c.requests++
	if state == requests.Queued {
		c.queued++
	} else if !state.Ended() {
		c.working++
	}
	prompt, cached, generated := r.Tokens()
	c.prompt += orZero(prompt)
	if !math.IsNaN(cached) && !math.IsNaN(prompt) {
		c.cached += cached
		c.cachedOf += prompt
	}
	c.generated += orZero(generated)
	uncounted := state == requests.Done && (math.IsNaN(prompt) || math.IsNaN(generated))
	c.estimated = c.estimated || uncounted || scene.CountsEstimated(r.Shared)

	queue, firstToken, _ := r.Millis()
	after := func(ms float64) time.Time {
		return r.Started().Add(time.Duration(orZero(ms) * float64(time.Millisecond)))
	}
	end := now
	if state.Ended() {
		end = r.Ended()
	}
	neverReplied := math.IsNaN(firstToken) && generated == 0
	switch {
	case end.Before(x.Start(0)):
	case state == requests.Queued:
		c.mark(x, waiting, r.Started(), end)
	case state == requests.Prompt, neverReplied:
		c.mark(x, waiting, r.Started(), after(queue))
		c.mark(x, prompting, after(queue), end)
	default:
		c.mark(x, waiting, r.Started(), after(queue))
		c.mark(x, prompting, after(queue), after(r.PromptEndMs()))
		c.mark(x, replying, after(max(orZero(queue), r.PromptEndMs())), end)
	}
}

// mark notes a phase in the lane. A moment's wait or prompt shows only where nothing else does.
func (c *caller) mark(x scene.Axis, p phase, from, to time.Time) {
	if p != replying && to.Sub(from) < x.Step/4 {
		p = replying
	}
	if c.lane == nil {
		c.lane = make([]phase, x.Columns)
	}
	for column := max(0, x.Column(from)); column <= min(x.Column(to), x.Columns-1); column++ {
		c.lane[column] = max(c.lane[column], p)
	}
}

func (c *caller) label() draw.Line {
	switch {
	case c.name == format.Unknown:
		return draw.Say(draw.Faint, "unknown")
	case c.working+c.queued > 0:
		return draw.Say(draw.Strong, c.name)
	}
	return draw.Say(draw.Dim, c.name)
}

var phaseInks = [...]draw.Ink{replying: draw.Decode.Shade(1), prompting: draw.Prompt.Shade(1), waiting: draw.Warn}

func (e *Env) drawLane(c *draw.Canvas, row draw.Rect, lane []phase) {
	c.Fill(row, '·', draw.Border)
	for x, p := range lane {
		if p != resting {
			glyph, _ := utf8.DecodeRuneInString(e.glyph(int(waiting - p)))
			c.Put(row, x, 0, glyph, phaseInks[p])
		}
	}
}
