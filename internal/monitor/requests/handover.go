package requests

import "llmtop/internal/maybe"

// When another llmtop takes over the collecting, new trackers start, and would ignore all requests before their
// first reading. Task ids only grow, so they show which of those requests are not in the totals yet.

// Handover is how far a tracker had counted when its collector ended.
type Handover struct {
	// newest is the greatest task that it knew of, and inFlight has what it had counted of those that had not ended.
	newest   int64
	inFlight map[int64]tokenCounts
	// generated is the server's own count at its last reading.
	generated float64
	// rounds counts down those in which old log lines can still arrive: a journal takes a moment to read.
	rounds int
	// logReaches is set once the next tracker's log has told of the newest.
	logReaches bool
}

// tokenCounts are a request's tokens.
type tokenCounts struct{ generated, computed, cached int64 }

// Counting reports whether the tracker has had a reading or a log to count from.
func (t *Tracker) Counting() bool { return t.latest != nil || t.log.follows }

// Handover is for the tracker that follows this one. Call it after Close.
func (t *Tracker) Handover() Handover {
	const rounds = 3
	h := Handover{newest: t.newestTask(), inFlight: map[int64]tokenCounts{}, generated: t.serversCount(), rounds: rounds}
	for _, r := range t.records {
		h.inFlight[r.Task] = r.counted
	}
	return h
}

// Resume has the tracker go on from where another had counted to.
func (t *Tracker) Resume(h Handover) { t.handover = h }

func (t *Tracker) newestTask() int64 {
	newest := int64(noTask)
	if t.latest != nil {
		newest = newestTask(t.latest.Slots)
	}
	for _, r := range t.log.last {
		newest = max(newest, r.Task)
	}
	return newest
}

func (t *Tracker) serversCount() float64 {
	if t.latest == nil {
		return 0
	}
	return maybe.Value(t.latest.Generated) + maybe.Value(t.latest.Finished).Value
}

// adopt marks the requests that ran between the two collectors, so that they are counted after all.
func (t *Tracker) adopt() {
	h := t.handover
	if h.rounds == 0 {
		return
	}
	for _, r := range t.records {
		counted, wasInFlight := h.inFlight[r.Task]
		uncounted := wasInFlight || r.Task > h.newest
		if r.adopted || r.Task == noTask || !uncounted {
			continue
		}
		r.adopted, r.unlisted = true, false
		r.skipped -= counted.generated
		r.counted.computed, r.counted.cached = counted.computed, counted.cached
	}
}

// catchUp adds the adopted requests' earlier tokens to a round's counts. They belong to no round's rate.
func (t *Tracker) catchUp(c *Counts) {
	var tokens int64
	for _, r := range t.records {
		if r.adopted {
			tokens += r.skipped
			r.skipped = 0
		}
	}
	if tokens > 0 {
		c.Generated = new(maybe.Value(c.Generated) + float64(tokens))
	} else {
		t.work.debt -= float64(tokens)
	}

	h := &t.handover
	if h.rounds == 0 {
		return
	}
	h.rounds--
	// Only a log that reaches back to the last known request tells of all those between.
	last := t.find(h.newest)
	loggedLast := last != nil && last.log.began
	loggedFirst := h.newest == noTask && t.log.follows
	h.logReaches = h.logReaches || loggedLast || loggedFirst
	worked := len(h.inFlight) > 0 || t.newestTask() > h.newest || t.serversCount() > h.generated
	if h.rounds == 0 && worked && !h.logReaches {
		c.Guessed, c.PromptGuessed = true, true
	}
}
