package monitor

import (
	"llmtop/internal/maybe"
	"llmtop/internal/monitor/requests"
)

// Past this many, the totals of servers and models that have gone are dropped.
const maxTotals = 4096

type totalsKey struct{ server, model string }

// totals are sums since llmtop began watching. A nil one was never reported.
type totals struct {
	generated, prompt, cached, drafted, accepted, preemptions *float64
	estimated, promptEstimated                                bool
	// doubtful is the part of generated that can be far off, and lost is roughly how many tokens it lacks.
	doubtful, lost float64
	// prompts counts requests, and unseen those of them whose prompt tokens were not counted.
	prompts, unseen float64
	// missed is set once generated tokens are known to have gone uncounted.
	missed bool
	// handover waits from the end of one collector until the next lists the model.
	handover *handover

	// These two are kept under the server's own key, with no model.
	sweeping bool
	latest   *totals
}

func (h *host) totalsOf(server, model string) *totals {
	key := totalsKey{server, model}
	t := h.totals[key]
	if t == nil {
		h.dropOldTotals()
		t = &totals{}
		h.totals[key] = t
	}
	if model != "" {
		h.totalsOf(server, "").latest = t
	}
	return t
}

func (h *host) dropOldTotals() {
	if len(h.totals) < maxTotals {
		return
	}
	for key := range h.totals {
		s := h.server(key.server)
		modelGone := s != nil && key.model != "" && s.model(key.model) == nil
		if s == nil || modelGone {
			delete(h.totals, key)
		}
	}
}

func (t *totals) add(c requests.Counts) {
	add(&t.generated, c.Generated)
	add(&t.prompt, c.Prompt)
	add(&t.cached, c.Cached)
	add(&t.drafted, c.Drafted)
	add(&t.accepted, c.Accepted)
	add(&t.preemptions, c.Preemptions)
	t.estimated, t.promptEstimated = t.estimated || c.Guessed, t.promptEstimated || c.PromptGuessed
	t.doubtful, t.lost = t.doubtful+c.Doubtful, t.lost+c.Lost
	t.prompts, t.unseen = t.prompts+c.Prompts, t.unseen+c.Unseen
}

func add(total **float64, n *float64) {
	if n != nil {
		*total = new(min(maybe.Value(*total)+*n, 1e18))
	}
}

func (t *totals) describe(e *Server) {
	if t == nil {
		return
	}
	e.GeneratedTokens, e.PromptTokens, e.Preemptions = whole(t.generated), whole(t.prompt), whole(t.preemptions)
	// An estimate has to be close, so a total is unknown while too large a part of it is doubtful or missing.
	const mostDoubtful, mostLost, mostUnseen = 0.5, 0.1, 0.1
	generated := maybe.Value(t.generated)
	if t.missed || t.doubtful > mostDoubtful*generated || t.lost > mostLost*generated {
		e.GeneratedTokens = nil
	}
	if t.unseen > mostUnseen*t.prompts {
		e.PromptTokens = nil
	}
	e.estimate(FigureGeneratedTokens, t.estimated && e.GeneratedTokens != nil)
	promptEstimated := t.promptEstimated || t.unseen > 0
	e.estimate(FigurePromptTokens, promptEstimated && e.PromptTokens != nil)
	if t.cached != nil && e.PromptTokens != nil {
		e.CachedTokens = whole(t.cached)
		e.CacheShare = ratio(*t.cached, *t.cached+*t.prompt)
	}
	if t.accepted != nil && t.drafted != nil {
		e.DraftAcceptance = ratio(min(*t.accepted, *t.drafted), *t.drafted)
	}
}
