package usage

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
)

// By is what the lines of a report are grouped by.
type By string

// The ways to group.
const (
	ByServer By = "server"
	ByModel  By = "model"
	ByCaller By = "caller"
	ByHour   By = "hour"
	ByDay    By = "day"
)

// Groupings are all the ways to group.
var Groupings = []By{ByServer, ByModel, ByCaller, ByHour, ByDay}

// Sum adds up ledgers. Set its fields, and Add each ledger once.
type Sum struct {
	By By
	// Zone is where hours and days begin.
	Zone *time.Location

	groups map[groupKey]*group
	// recorded has the times in which each host was recorded.
	recorded map[string]*times
	// period is the hour or day that was last looked up.
	period stretch
}

// groupKey has either a name or a period. An empty name is an unknown one.
type groupKey struct {
	name   string
	period stretch
}

// group is the running sums of one line.
type group struct {
	hosts map[string]bool
	// seen is set once a server has shown whether it worked, and unnumbered where it had requests that nothing counted.
	seen, unnumbered bool
	// rows counts the listed requests, and unlisted the others.
	rows, unlisted, failed int64
	prompt, cached, gen    tokens
	recomputedMs           int64
	judged                 bool

	// firstTokens are in tenths of a millisecond.
	firstTokens        []int64
	waits              []Wait
	firstTokensGuessed bool

	// busy has when each server worked on the listed requests.
	busy           map[string]*times
	unlistedBusyMs float64
	busyGuessed    bool

	joules, idleJoules *float64
	energyRough        bool
}

// tokens is a sum of which parts can be missing.
type tokens struct {
	sum float64
	// known and missing count the parts.
	known, missing int64
	guessed        bool
}

// Add takes the part of a ledger that passes the filter.
func (s *Sum) Add(l *Ledger, f Filter) {
	if s.groups == nil {
		s.groups, s.recorded = map[groupKey]*group{}, map[string]*times{}
	}
	for i := range l.Spans {
		s.addSpan(&l.Spans[i], &f)
	}
	kinds := make([]summedKind, len(l.Kinds))
	for i := range l.Kinds {
		kinds[i] = s.prepare(&l.Kinds[i], &f)
	}
	window := f.window()
	for r := range l.each {
		k := &kinds[r.kind]
		if k.wanted && f.takesEnd(window, k.Server, r.endedMs()) {
			s.groupOfKind(k, r.endedMs()).addRow(k, r)
			s.addBusy(k, r, window)
		}
	}
}

// summedKind has what is the same for all rows of a kind, so that it is worked out once.
type summedKind struct {
	*kind
	wanted                                   bool
	promptGuessed, cachedGuessed, genGuessed bool
	firstTokenGuessed, totalGuessed          bool
	// counted says that tokens which the rows lack are in the same group, as unlisted work.
	promptCounted, genCounted bool

	// group holds the last row, whose period it is for, and busy is its server's there.
	group  *group
	period stretch
	busy   *times
}

func (s *Sum) prepare(k *kind, f *Filter) summedKind {
	guessed := func(figure monitor.Figure) bool { return slices.Contains(k.Estimated, figure) }
	// Counters do not tell whose tokens they count.
	withCounters := s.By != ByCaller || k.Caller == ""
	return summedKind{
		kind: k, wanted: f.wants(&k.Owner),
		promptGuessed: guessed(monitor.FigurePromptTokens), cachedGuessed: guessed(monitor.FigureCachedTokens),
		genGuessed: guessed(monitor.FigureGenTokens), firstTokenGuessed: guessed(monitor.FigureTTFTMs),
		totalGuessed:  guessed(monitor.FigureTotalMs),
		promptCounted: k.PromptCounted && withCounters, genCounted: k.GenCounted && withCounters,
	}
}

func (s *Sum) groupOfKind(k *summedKind, atMs int64) *group {
	period := s.periodOf(atMs)
	if k.group == nil || period != k.period {
		k.group, k.period = s.groupOf(&k.Owner, atMs), period
		k.busy = timesOf(k.group.busy, k.Server)
	}
	return k.group
}

func (s *Sum) groupOf(o *Owner, atMs int64) *group {
	key := groupKey{period: s.periodOf(atMs)}
	switch s.By {
	case ByServer:
		key.name = o.Server
	case ByModel:
		key.name = o.Model
	case ByCaller:
		key.name = o.Caller
	}
	g := s.groups[key]
	if g == nil {
		g = &group{hosts: map[string]bool{}, busy: map[string]*times{}}
		s.groups[key] = g
	}
	g.hosts[o.Host] = true
	return g
}

// periodOf is the hour or the day of a moment, and zero for other groupings.
func (s *Sum) periodOf(atMs int64) stretch {
	byTime := s.By == ByHour || s.By == ByDay
	same := s.period.from <= atMs && atMs < s.period.to
	if !byTime || same {
		return s.period
	}
	t := time.UnixMilli(atMs).In(s.Zone)
	if s.By == ByDay {
		s.period = stretch{Midnight(t).UnixMilli(), Midnight(Midnight(t).Add(36 * time.Hour)).UnixMilli()}
		return s.period
	}
	// Counting back, unlike time.Date, tells apart the hour that comes twice when the clocks go back.
	from := atMs - int64(t.Minute()*minuteMs+t.Second()*1000+t.Nanosecond()/1e6)
	s.period = stretch{from, from + time.Hour.Milliseconds()}
	return s.period
}

// Midnight is the start of t's day in its zone.
func Midnight(t time.Time) time.Time {
	start := time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, t.Location())
	if start.Day() != t.Day() {
		return start.Add(time.Hour) // the clocks went forward at midnight
	}
	return start
}

func (g *group) addRow(k *summedKind, r *row) {
	g.seen = true
	g.rows++
	if k.State == requests.Failed {
		g.failed++
	}
	// A request that was turned away, or left the queue, had no tokens.
	ran := k.State == requests.Done || r.figures[atFirstToken] != unknown
	prompt := r.figures[atPromptTokens]
	if refused(k.State, r.figures[atComputedTokens] != unknown) && !ran && prompt != unknown {
		prompt = 0
	}
	g.prompt.addFigure(prompt, k.promptGuessed, ran && !k.promptCounted)
	g.cached.addFigure(r.figures[atCachedTokens], k.cachedGuessed, ran && !k.promptCounted)
	g.gen.addFigure(r.figures[atGenTokens], k.genGuessed, ran && !k.genCounted)
	if first := r.figures[atFirstToken]; first != unknown {
		g.firstTokens = append(g.firstTokens, first)
		g.firstTokensGuessed = g.firstTokensGuessed || k.firstTokenGuessed
	}
	// Where the cached tokens are known, a miss would have been seen.
	g.judged = g.judged || r.figures[atRecomputed] != unknown || r.figures[atCachedTokens] != unknown
	g.recomputedMs += max(r.figures[atRecomputed], 0)
}

// refused holds for a request whose prompt has a length, but was never computed.
func refused(state requests.State, computed bool) bool { return state == requests.Failed && !computed }

func (t *tokens) addFigure(n int64, guessed, needed bool) {
	switch {
	case n != unknown:
		t.sum += float64(n)
		t.known++
		t.guessed = t.guessed || guessed
	case needed:
		t.missing++
	}
}

// addBusy gives each period its part of the time that a request had a slot.
func (s *Sum) addBusy(k *summedKind, r *row, window stretch) {
	k.group.busyGuessed = k.group.busyGuessed || k.totalGuessed || r.figures[atTotal] == unknown
	const longestMs = 7 * 24 * 60 * minuteMs // bounds the loop for a damaged row
	to := r.endedMs()
	from := max(r.startedMs+max(r.figures[atQueue], 0)/perMs, window.from, to-longestMs)
	for from < to {
		s.groupOfKind(k, from)
		end := to
		if k.period.to > from {
			end = min(to, k.period.to)
		}
		k.busy.add(stretch{from, end})
		from = end
	}
}

func (s *Sum) addSpan(span *Span, f *Filter) {
	if span.Server == "" {
		timesOf(s.recorded, span.Host).add(stretch{span.FromMs, span.toMs()})
		return
	}
	share := f.share(span)
	if share == 0 || !f.wants(&span.Owner) {
		return
	}
	// Idle time gets no line by caller, nor by model where none was loaded.
	worked := span.Joules != nil || span.any()
	noModel := s.By == ByModel && span.Model == ""
	nameless := s.By == ByCaller || noModel
	if nameless && !worked {
		return
	}
	g := s.groupOf(&span.Owner, max(span.FromMs+span.LengthMs/2, f.window().from))
	g.seen = g.seen || !span.Blind
	addShare(&g.joules, span.Joules, share)
	if s.By != ByCaller {
		addShare(&g.idleJoules, span.IdleJoules, share)
	}
	g.energyRough = g.energyRough || span.Rough
	if span.any() {
		g.addUnlisted(&span.Unlisted, share)
	}
}

func (u *Unlisted) any() bool {
	return u.Requests > 0 || u.PromptTokens > 0 || u.GenTokens > 0 || u.BusyMs > 0 || len(u.FirstTokens) > 0
}

func addShare(total **float64, part *float64, share float64) {
	if part == nil {
		return
	}
	if *total == nil {
		*total = new(float64)
	}
	**total += *part * share
}

func (g *group) addUnlisted(u *Unlisted, share float64) {
	g.seen = true
	g.unlisted += int64(math.Round(float64(u.Requests) * share))
	g.unnumbered = g.unnumbered || u.Unnumbered || u.NoGen
	guessed := u.Guessed || share < 1
	g.prompt.addCounted(float64(u.PromptTokens)*share, guessed, u.NoPrompt)
	g.cached.addCounted(float64(u.CachedTokens)*share, guessed, u.NoPrompt)
	g.gen.addCounted(float64(u.GenTokens)*share, guessed, u.NoGen)
	g.waits = append(g.waits, u.FirstTokens...)
	g.unlistedBusyMs += float64(u.BusyMs) * share
}

func (t *tokens) addCounted(n float64, guessed, missed bool) {
	t.sum += n
	if guessed && n > 0 {
		t.guessed = true
	}
	if missed {
		t.missing++
	} else {
		t.known++
	}
}
