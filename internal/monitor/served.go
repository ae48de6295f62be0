package monitor

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// llama-swap lists every request that it has finished. Its backends' slots and its connections show some
// of them too, so a finished request waits a few rounds for its entry in that list, and the two are merged.

const (
	// An entry, or a finished request, waits for the other for this many rounds.
	pairingRounds = 3
	// An entry's time is known to about this.
	entryError = 1500 * time.Millisecond
	// The status that llama-swap gives a request whose caller left.
	statusClientLeft = 499
)

// servedList pairs a proxy's list with the requests that were seen otherwise.
type servedList struct {
	// kept is set once the server is known to have a list.
	kept          bool
	entries, seen []unpaired
}

type unpaired struct {
	Request
	rounds int
}

func (s *server) readServed(in *sample.Served) {
	s.served.kept = true
	for _, entry := range in.Requests {
		s.served.entries = append(s.served.entries, unpaired{Request: s.entryRequest(entry)})
	}
}

func (s *server) entryRequest(entry sample.ServedRequest) Request {
	const longest = 1e9 // a recording can hold any number
	took := time.Duration(min(max(entry.Ms, 0), longest)) * time.Millisecond
	arrived := s.host.now - time.Duration(min(max(entry.AgoMs, 0), longest))*time.Millisecond - took
	out := Request{
		ServerID: s.id(), Model: maybe.NonZero(entry.Model), State: requests.Done,
		Started: stamp(s.host.timeOf(arrived)), TotalMs: milliseconds(&took),
		PromptTokens: entry.Prompt, CachedTokens: entry.Cached, GenTokens: entry.Generated,
		PromptTokS: rounded(entry.PromptTokS), DecodeTokS: rounded(entry.DecodeTokS),
		Notes: []sample.Note{}, Estimated: []Figure{},
	}
	switch {
	case entry.Status == statusClientLeft:
		out.State = requests.Cancelled
	case entry.Status >= http.StatusBadRequest:
		out.State = requests.Failed
	}
	if entry.Prompt != nil && entry.Cached != nil {
		out.ComputedTokens = new(max(0, *entry.Prompt-*entry.Cached))
	}
	tokens := maybe.Value(entry.Generated)
	if tokens > 0 && maybe.Value(entry.DecodeTokS) > 0 {
		out.TTFTMs = ratio(*out.TotalMs - 1000*float64(tokens-1) / *entry.DecodeTokS, 1)
		out.estimateOnce(FigureTTFTMs, out.TTFTMs)
	}
	return out
}

// closeServed hands on the requests that are paired, or that have waited long enough.
func (s *server) closeServed() {
	list := &s.served
	// An entry with counts is the surer match, so those choose first.
	for _, needsCounts := range []bool{true, false} {
		list.entries = slices.DeleteFunc(list.entries, func(entry unpaired) bool {
			i := list.nearest(entry.Request, needsCounts)
			if i < 0 {
				return false
			}
			s.host.ended = append(s.host.ended, withEntry(list.seen[i].Request, entry.Request))
			list.seen = slices.Delete(list.seen, i, i+1)
			return true
		})
	}
	var entries, seen []unpaired
	for _, entry := range list.entries {
		entry.rounds++
		mayBeInFlight := slices.ContainsFunc(s.tracking.inFlight, func(r Request) bool { return canBe(r, entry.Request) })
		waits := mayBeInFlight && entry.rounds <= pairingRounds
		if waits || entry.rounds == 1 {
			entries = append(entries, entry)
			continue
		}
		entry.ID = s.newRequestID(s.host.now + entry.Started.Sub(s.host.wall))
		s.host.ended = append(s.host.ended, entry.Request)
	}
	for _, r := range list.seen {
		r.rounds++
		if r.rounds <= max(pairingRounds, int(2*entryError/s.host.interval)) {
			seen = append(seen, r)
			continue
		}
		// llama-swap lists every request. A connection with no entry was no request, or has been counted under another row.
		if r.Slot != nil {
			s.host.ended = append(s.host.ended, r.Request)
		}
	}
	list.entries, list.seen = entries, seen
}

// nearest is the index of the finished request that is most like an entry, or -1.
func (l *servedList) nearest(entry Request, needsCounts bool) int {
	best := -1
	apart := func(i int) time.Duration { return l.seen[i].Started.Sub(entry.Started).Abs() }
	for i, r := range l.seen {
		sameCounts := r.GenTokens != nil && entry.GenTokens != nil && *r.GenTokens == *entry.GenTokens
		countsFit := sameCounts || !needsCounts
		nearer := best < 0 || apart(i) < apart(best)
		if countsFit && nearer && canBe(r.Request, entry) {
			best = i
		}
	}
	return best
}

// canBe reports whether a request that was seen ran while the entry's did.
func canBe(seen, entry Request) bool {
	sameModel := seen.Model == nil || entry.Model == nil || *seen.Model == *entry.Model
	took := time.Duration(*entry.TotalMs * float64(time.Millisecond))
	began := seen.Started.Sub(entry.Started)
	return sameModel && began >= -entryError && began <= took+entryError
}

// withEntry takes the entry's figures, which are the backend's own, wherever it has any.
func withEntry(r, entry Request) Request {
	r.Model = cmp.Or(r.Model, entry.Model)
	if entry.State != requests.Done || entry.GenTokens != nil {
		r.State = entry.State
		r.Estimated = slices.DeleteFunc(r.Estimated, func(f Figure) bool { return f == FigureState })
	}
	improve(&r, FigurePromptTokens, &r.PromptTokens, entry.PromptTokens)
	improve(&r, FigureCachedTokens, &r.CachedTokens, entry.CachedTokens)
	improve(&r, FigureGenTokens, &r.GenTokens, entry.GenTokens)
	improve(&r, FigurePromptTokS, &r.PromptTokS, entry.PromptTokS)
	improve(&r, FigureDecodeTokS, &r.DecodeTokS, entry.DecodeTokS)
	improve(&r, FigureTotalMs, &r.TotalMs, entry.TotalMs)
	r.ComputedTokens = cmp.Or(entry.ComputedTokens, r.ComputedTokens)
	r.TTFTMs = cmp.Or(entry.TTFTMs, r.TTFTMs)
	if entry.TTFTMs != nil {
		r.estimateOnce(FigureTTFTMs, r.TTFTMs)
	}
	return r
}

func improve[T any](r *Request, figure Figure, value **T, told *T) {
	if told != nil {
		*value = told
		r.Estimated = slices.DeleteFunc(r.Estimated, func(f Figure) bool { return f == figure })
	}
}
