package usage

import (
	"maps"
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// counters finds the work that a server's totals show, but that no request's row has.
// That is all work on vLLM and SGLang, and the short requests of a server whose log cannot be read.
type counters struct {
	// last has each model's totals as they were last known.
	last map[string]*reading
	// surplus is what the counters have grown by, less what the rows hold. It can be negative, as either can see a token first.
	surplus Unlisted
	// owner is the model whose counters grew last.
	owner Owner
	// listsTokens is set once a request has come with counts of its own, and numbered once the server has counted its requests.
	listsTokens, numbered bool
	// quietRounds counts the rounds since the last with a request.
	quietRounds int
	seenMs      int64
}

type reading struct {
	computed, cached, generated, requests int64
	firstTokens                           sample.Histogram
}

// mostServers bounds memory where servers come and go. The monitor has dropped the totals of those that have gone by then.
const mostServers = 8192

func (k *Keeper) addUnlisted(s *monitor.Snapshot, servers map[string]server, r round) {
	for i := range s.Servers {
		e := &s.Servers[i]
		group := servers[e.ID]
		if group.entries[0] != e {
			continue
		}
		c := k.countersOf(e.ID)
		c.seenMs = r.toMs
		if work, found := c.next(group, r); found {
			k.extend(c.owner, r).add(work)
		}
	}
	if len(k.counters) > mostServers {
		maps.DeleteFunc(k.counters, func(_ string, c *counters) bool { return c.seenMs != r.toMs })
	}
}

func (k *Keeper) countersOf(server string) *counters {
	if k.counters == nil {
		k.counters = map[string]*counters{}
	}
	if k.counters[server] == nil {
		k.counters[server] = &counters{last: map[string]*reading{}}
	}
	return k.counters[server]
}

// next takes a round, and returns the counted work that no later row can account for.
func (c *counters) next(s server, r round) (work Unlisted, found bool) {
	c.quietRounds++
	for _, request := range s.requests {
		c.quietRounds = 0
		c.listsTokens = c.listsTokens || request.PromptTokens != nil || maybe.Value(request.GenTokens) > 0
		if request.State.Ended() {
			c.surplus.Requests--
			if !refused(request.State, request.ComputedTokens != nil) {
				c.surplus.PromptTokens -= maybe.Value(request.PromptTokens)
			}
			c.surplus.CachedTokens -= maybe.Value(request.CachedTokens)
			c.surplus.GenTokens -= maybe.Value(request.GenTokens)
		}
	}
	for _, e := range s.entries {
		// An entry with no model repeats the totals of the last one.
		if e.Model != nil {
			c.read(e, len(s.requests) > 0, r)
		}
	}
	quiet := c.quietRounds >= 2
	onlyCounters := c.numbered && !c.listsTokens
	if !quiet && !onlyCounters {
		return work, false
	}
	work, c.surplus = c.surplus.split()
	if quiet {
		c.surplus = Unlisted{} // the rest is of requests that began before the counting did
	}
	hasTokens := work.PromptTokens > 0 || work.GenTokens > 0
	work.Unnumbered = hasTokens && !c.numbered
	work.Guessed = work.Guessed && hasTokens
	if work.Requests == 0 && !onlyCounters {
		work.FirstTokens = nil
	}
	return work, hasTokens || work.Requests > 0 || work.BusyMs > 0 || len(work.FirstTokens) > 0
}

// read adds the growth of a model's counters to the surplus.
func (c *counters) read(e *monitor.Server, hasRequests bool, r round) {
	last := c.last[*e.Model]
	if last == nil {
		last = &reading{}
		c.last[*e.Model] = last
	}
	var grown Unlisted
	grown.CachedTokens = growth(&last.cached, e.CachedTokens)
	grown.PromptTokens = growth(&last.computed, e.PromptTokens) + grown.CachedTokens
	grown.GenTokens = growth(&last.generated, e.GeneratedTokens)
	timings := maybe.Value(e.Timings)
	if timings.Total != nil {
		c.numbered = true
		grown.Requests = growth(&last.requests, new(countOf(timings.Total)))
	}
	if timings.FirstToken != nil {
		grown.FirstTokens = waitsBetween(&last.firstTokens, timings.FirstToken)
		last.firstTokens = *timings.FirstToken
	}
	moved := grown.PromptTokens > 0 || grown.GenTokens > 0 || grown.Requests > 0 || len(grown.FirstTokens) > 0
	// A server that lists its requests can still show as busy in the round after one.
	reallyBusy := moved || !c.listsTokens
	unexplained := e.State == monitor.Busy && !hasRequests && reallyBusy
	if unexplained {
		grown.BusyMs = r.toMs - r.fromMs
		grown.NoPrompt, grown.NoGen = e.PromptTokens == nil, e.GeneratedTokens == nil
	}
	if !moved && !unexplained {
		return
	}
	grown.Guessed = slices.Contains(e.Estimated, monitor.FigureGeneratedTokens) || slices.Contains(e.Estimated, monitor.FigurePromptTokens)
	c.owner = Owner{Host: e.Host, Server: e.ID, Model: *e.Model}
	c.surplus.add(grown)
}

// growth moves last up to a total that is known. A total that fell has begun anew.
func growth(last, total *int64) int64 {
	if total == nil {
		return 0
	}
	grown := max(*total-*last, 0)
	*last = *total
	return grown
}

func countOf(h *sample.Histogram) int64 {
	var n float64
	for _, count := range h.Counts {
		n += count
	}
	return int64(n)
}

// waitsBetween places the requests that a histogram has gained. Each is as near their mean as its
// bucket allows where they all share one, and else in its bucket's middle.
func waitsBetween(before, now *sample.Histogram) (waits []Wait) {
	added := countOf(now) - countOf(before)
	sameBuckets := len(before.Counts) == 0 || slices.Equal(before.Bounds, now.Bounds)
	if added <= 0 || !sameBuckets || len(now.Counts) != len(now.Bounds)+1 {
		return nil
	}
	mean := (now.Sum - before.Sum) / float64(added)
	for i, count := range now.Counts {
		if i < len(before.Counts) {
			count -= before.Counts[i]
		}
		if count < 1 {
			continue
		}
		low, high := 0.0, math.Inf(1)
		if i > 0 {
			low = now.Bounds[i-1]
		}
		if i < len(now.Bounds) {
			high = now.Bounds[i]
		}
		seconds := (low + high) / 2
		if int64(count) == added || i == len(now.Bounds) {
			seconds = min(max(mean, low), high)
		}
		waits = append(waits, Wait{math.Round(seconds * 1000), int64(count)})
	}
	return waits
}

func (u *Unlisted) add(more Unlisted) {
	u.Requests += more.Requests
	u.PromptTokens += more.PromptTokens
	u.CachedTokens += more.CachedTokens
	u.GenTokens += more.GenTokens
	u.BusyMs += more.BusyMs
	u.Guessed = u.Guessed || more.Guessed
	u.Unnumbered = u.Unnumbered || more.Unnumbered
	u.NoPrompt = u.NoPrompt || more.NoPrompt
	u.NoGen = u.NoGen || more.NoGen
	for _, wait := range more.FirstTokens {
		i := slices.IndexFunc(u.FirstTokens, func(w Wait) bool { return w.Ms == wait.Ms })
		if i < 0 {
			u.FirstTokens = append(u.FirstTokens, wait)
		} else {
			u.FirstTokens[i].Count += wait.Count
		}
	}
}

// split divides a surplus into its positive part, and the part that the counters have yet to show.
func (u *Unlisted) split() (above, below Unlisted) {
	above = *u
	above.Requests, below.Requests = max(u.Requests, 0), min(u.Requests, 0)
	above.PromptTokens, below.PromptTokens = max(u.PromptTokens, 0), min(u.PromptTokens, 0)
	above.CachedTokens, below.CachedTokens = max(u.CachedTokens, 0), min(u.CachedTokens, 0)
	above.GenTokens, below.GenTokens = max(u.GenTokens, 0), min(u.GenTokens, 0)
	above.CachedTokens = min(above.CachedTokens, above.PromptTokens)
	return above, below
}
