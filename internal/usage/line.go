package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
)

// Line is the sums of one group. A nil figure is unknown.
type Line struct {
	By By `json:"by"`
	// Group is the server's id, the model, the caller, or the hour's or day's start. It is nil for an unknown one.
	Group *string `json:"group"`
	// From and To are the time that the line is about.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`

	Requests *int64 `json:"requests"`
	Failed   *int64 `json:"failed"`
	// PromptTokens includes CachedTokens.
	PromptTokens *int64       `json:"prompt_tokens"`
	CachedTokens *int64       `json:"cached_tokens"`
	GenTokens    *int64       `json:"gen_tokens"`
	TTFTMs       *Percentiles `json:"ttft_ms"`
	// BusySeconds is the time in which a server worked on any of the group's requests.
	BusySeconds       *float64 `json:"busy_seconds"`
	RecomputedSeconds *float64 `json:"recomputed_seconds"`
	// EnergyWh is what the GPUs took while they worked, and IdleEnergyWh while they only held the model.
	EnergyWh     *float64 `json:"energy_wh"`
	IdleEnergyWh *float64 `json:"idle_energy_wh"`
	// Cost is that of EnergyWh, in the currency of the price.
	Cost *float64 `json:"cost"`
	// RecordedShare is the part of From..To in which llmtop recorded. With several hosts, it is the least.
	RecordedShare float64 `json:"recorded_share"`
	// Estimated lists the JSON keys whose values are estimates.
	Estimated []Figure `json:"estimated"`
}

// Percentiles are by nearest rank, so each is the time of a real request.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

// Figure is the JSON key of a figure that can be an estimate.
type Figure string

// The figures of a line that can be estimates.
const (
	FigureRequests     Figure = "requests"
	FigurePromptTokens Figure = "prompt_tokens"
	FigureCachedTokens Figure = "cached_tokens"
	FigureGenTokens    Figure = "gen_tokens"
	FigureTTFTMs       Figure = "ttft_ms"
	FigureBusySeconds  Figure = "busy_seconds"
	FigureEnergyWh     Figure = "energy_wh"
	FigureCost         Figure = "cost"
)

// Lines are the sums for the time since..until: periods in their order, and other groups with the most tokens first.
// A zero since is the first moment recorded. pricePerKWh may be nil.
func (s *Sum) Lines(since, until time.Time, pricePerKWh *float64) []Line {
	window := stretch{since.UnixMilli(), until.UnixMilli()}
	if since.IsZero() {
		window.from = s.firstRecorded(window.to)
	}
	lines := make([]Line, 0, len(s.groups))
	for key, g := range s.groups {
		line := g.line()
		line.By, line.Group = s.By, maybe.NonZero(key.name)
		covers := window
		if key.period != (stretch{}) {
			covers = stretch{max(window.from, key.period.from), min(window.to, key.period.to)}
			line.Group = new(s.nameOf(key.period))
		}
		line.From, line.To = time.UnixMilli(covers.from).UTC(), time.UnixMilli(covers.to).UTC()
		line.RecordedShare = s.recordedShare(g, covers)
		sharedOut := g.energyRough || s.By == ByCaller
		line.estimate(FigureEnergyWh, line.EnergyWh != nil && sharedOut)
		if pricePerKWh != nil && g.joules != nil {
			kWh := *g.joules / 3600 / 1000
			line.Cost = rounded(*pricePerKWh*kWh, 1e6)
			line.estimate(FigureCost, slices.Contains(line.Estimated, FigureEnergyWh))
		}
		lines = append(lines, line)
	}
	slices.SortFunc(lines, func(a, b Line) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(b.tokens(), a.tokens()), cmp.Compare(maybe.Value(a.Group), maybe.Value(b.Group)))
	})
	return lines
}

func (l *Line) tokens() int64 { return maybe.Value(l.PromptTokens) + maybe.Value(l.GenTokens) }

func (s *Sum) nameOf(period stretch) string {
	start := time.UnixMilli(period.from).In(s.Zone)
	if s.By == ByDay {
		return start.Format(time.DateOnly)
	}
	return start.Format(time.RFC3339)
}

func (s *Sum) firstRecorded(otherwise int64) int64 {
	first := otherwise
	for _, host := range s.recorded {
		if all := host.from(0); len(all) > 0 {
			first = min(first, all[0].from)
		}
	}
	return first
}

func (s *Sum) recordedShare(g *group, covers stretch) float64 {
	least := 1.0
	for host := range g.hosts {
		recorded := timesOf(s.recorded, host).within(covers)
		least = min(least, float64(recorded)/float64(max(covers.to-covers.from, 1)))
	}
	return *rounded(max(least, 0), 1e4)
}

func (g *group) line() Line {
	line := Line{Estimated: []Figure{}}
	if g.joules != nil {
		line.EnergyWh = rounded(*g.joules/3600, 1e4)
	}
	if g.idleJoules != nil {
		line.IdleEnergyWh = rounded(*g.idleJoules/3600, 1e4)
	}
	if !g.seen {
		return line
	}
	if g.joules == nil && g.idleJoules != nil && !g.energyRough {
		line.EnergyWh = new(0.0)
	}
	count := g.rows + g.unlisted
	if count > 0 || !g.unnumbered {
		line.Requests = &count
		line.estimate(FigureRequests, g.unnumbered)
	}
	// Counters do not tell how a request ended.
	if g.unlisted == 0 && line.Requests != nil {
		line.Failed = &g.failed
	}
	line.PromptTokens = line.total(FigurePromptTokens, g.prompt)
	line.CachedTokens = line.total(FigureCachedTokens, g.cached)
	line.GenTokens = line.total(FigureGenTokens, g.gen)
	line.TTFTMs = g.percentiles()
	roughWaits := g.firstTokensGuessed || len(g.waits) > 0
	line.estimate(FigureTTFTMs, line.TTFTMs != nil && roughWaits)

	busyMs := g.unlistedBusyMs
	for _, server := range g.busy {
		busyMs += float64(server.within(stretch{0, math.MaxInt64}))
	}
	line.BusySeconds = rounded(busyMs/1000, 1e3)
	line.estimate(FigureBusySeconds, g.busyGuessed || g.unlistedBusyMs > 0)
	nothingRan := count == 0 && !g.unnumbered
	if g.judged || nothingRan {
		line.RecomputedSeconds = new(float64(g.recomputedMs) / 1000)
	}
	return line
}

// total is nil where over a tenth of its parts are unknown, as an estimate has to be close.
func (l *Line) total(figure Figure, t tokens) *int64 {
	if t.missing*10 > t.known+t.missing {
		return nil
	}
	l.estimate(figure, t.guessed || t.missing > 0)
	return new(int64(math.Round(min(t.sum, 1e18))))
}

func (l *Line) estimate(figure Figure, is bool) {
	if is {
		l.Estimated = append(l.Estimated, figure)
	}
}

func (g *group) percentiles() *Percentiles {
	slices.Sort(g.firstTokens)
	slices.SortFunc(g.waits, func(a, b Wait) int { return cmp.Compare(a.Ms, b.Ms) })
	count := int64(len(g.firstTokens))
	for _, wait := range g.waits {
		count += max(wait.Count, 0)
	}
	if count <= 0 {
		return nil
	}
	at := func(percent int64) float64 { return g.firstTokenAt((count*percent + 99) / 100) }
	return &Percentiles{at(50), at(90), at(99)}
}

// firstTokenAt walks the two sorted lists together up to a rank, which counts from one.
func (g *group) firstTokenAt(rank int64) (ms float64) {
	listed, waits := g.firstTokens, g.waits
	for rank > 0 && len(waits) > 0 {
		if len(listed) > 0 && float64(listed[0])/perMs < waits[0].Ms {
			ms, listed = float64(listed[0])/perMs, listed[1:]
			rank--
			continue
		}
		rank -= max(waits[0].Count, 0)
		ms, waits = waits[0].Ms, waits[1:]
	}
	if rank > 0 && rank <= int64(len(listed)) {
		return float64(listed[rank-1]) / perMs
	}
	return ms
}

// rounded keeps a figure to one part in per, and within what JSON can hold.
func rounded(v, per float64) *float64 {
	if math.IsNaN(v) {
		return new(0.0)
	}
	return new(math.Round(min(max(v, 0), 1e15)*per) / per)
}
