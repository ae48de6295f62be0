package monitor

// Past this many, the totals of servers and models that have gone are dropped.
const maxTotals = 4096

type totalsKey struct{ server, model string }

// totals are sums since llmtop began watching. A nil one was never reported.
type totals struct {
	generated, prompt, cached, drafted, accepted, preemptions *float64
	estimated                                                 bool
	// missed is set once generated tokens are known to have gone uncounted.
	missed bool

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
		if s := h.server(key.server); s == nil || (key.model != "" && s.model(key.model) == nil) {
			delete(h.totals, key)
		}
	}
}

func add(total **float64, n float64) {
	if *total == nil {
		*total = new(0.0)
	}
	**total = min(**total+n, 1e18)
}

func whole(v *float64) *int64 {
	if v == nil {
		return nil
	}
	return new(int64(*v))
}

func (t *totals) describe(e *Server) {
	if t == nil {
		return
	}
	e.GeneratedTokens, e.PromptTokens, e.Preemptions = whole(t.generated), whole(t.prompt), whole(t.preemptions)
	if t.missed {
		e.GeneratedTokens = nil
	} else if t.estimated && t.generated != nil {
		e.Estimated = append(e.Estimated, FigureGeneratedTokens)
	}
	if t.cached != nil && t.prompt != nil {
		e.CacheShare = ratio(*t.cached, *t.cached+*t.prompt)
	}
	if t.accepted != nil && t.drafted != nil {
		e.DraftAcceptance = ratio(min(*t.accepted, *t.drafted), *t.drafted)
	}
}
