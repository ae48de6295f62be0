package scene

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
)

// maxRequests is how many ended requests are listed. `llmtop requests` has the older ones.
const maxRequests = 10_000

// Request is a request as the screen keeps it, in a quarter of the memory of a monitor.Request:
// a full list would otherwise take a fifth of all that llmtop may use.
type Request struct {
	ID string
	// Shared has all but the id, the start and the figures. Requests that are alike have the same one.
	Shared *monitor.Request

	startedMs int64
	// Unknown figures are NaN.
	counts  [5]float32
	figures [9]float32
	// promptSeenMs is how long after its start it was last seen with its prompt being read, or zero.
	promptSeenMs float32
}

func countsOf(r *monitor.Request) [5]**int64 {
	return [...]**int64{&r.PromptTokens, &r.CachedTokens, &r.GenTokens, &r.ComputedTokens, &r.Slot}
}

func figuresOf(r *monitor.Request) [9]**float64 {
	return [...]**float64{
		&r.QueueMs, &r.TTFTMs, &r.TotalMs, &r.RecomputedSeconds,
		&r.PromptProgress, &r.SecondsLeft, &r.PromptTokS, &r.DecodeTokS, &r.ContextUsed,
	}
}

func pack[T int64 | float64](v *T) float32 {
	if v == nil {
		return float32(math.NaN())
	}
	return float32(*v)
}

func unpack[T int64 | float64](v float32) *T {
	if math.IsNaN(float64(v)) {
		return nil
	}
	return new(T(v))
}

// Whole is the request with all its figures.
func (r *Request) Whole() monitor.Request {
	whole := *r.Shared
	whole.ID, whole.Started = r.ID, r.Started()
	for i, count := range countsOf(&whole) {
		*count = unpack[int64](r.counts[i])
	}
	for i, figure := range figuresOf(&whole) {
		*figure = unpack[float64](r.figures[i])
	}
	return whole
}

// Started is when it came.
func (r *Request) Started() time.Time { return time.UnixMilli(r.startedMs) }

// Tokens are NaN where they are unknown.
func (r *Request) Tokens() (prompt, cached, generated float64) {
	return float64(r.counts[0]), float64(r.counts[1]), float64(r.counts[2])
}

// Millis count from its start, and are NaN where they are unknown.
func (r *Request) Millis() (queue, firstToken, total float64) {
	return float64(r.figures[0]), float64(r.figures[1]), float64(r.figures[2])
}

// PromptEndMs is its first token's time. A server may tell that only at the end, or never:
// then it is as far as the prompt was seen to last.
func (r *Request) PromptEndMs() float64 {
	_, firstToken, _ := r.Millis()
	if math.IsNaN(firstToken) {
		return float64(r.promptSeenMs)
	}
	return firstToken
}

// likeness is what requests must agree in to share their other fields.
type likeness struct {
	server, model, state, caller, address, marks string
	pid                                          int
}

// Requests are those in flight and the last that ended.
type Requests struct {
	flying []Request
	// ended is oldest first. The last unseen of them came during a pause.
	ended  []Request
	unseen int
	shared map[likeness]*monitor.Request
	// promptSeenMs is as in a Request, for the last snapshot's requests, by their ids.
	promptSeenMs map[string]float32
}

// Len counts all that are listed.
func (l *Requests) Len() int { return len(l.flying) + len(l.ended) - l.unseen }

// InFlight counts the first in the list, which have not ended.
func (l *Requests) InFlight() int { return len(l.flying) }

// At gives those in flight and then those that ended, each newest first.
func (l *Requests) At(i int) *Request {
	if i < len(l.flying) {
		return &l.flying[i]
	}
	return &l.ended[l.Len()-1-i]
}

func (l *Requests) keep(r *monitor.Request) Request {
	kept := Request{ID: r.ID, Shared: l.share(r), startedMs: r.Started.UnixMilli(), promptSeenMs: l.promptSeenMs[r.ID]}
	for i, count := range countsOf(r) {
		kept.counts[i] = pack(*count)
	}
	for i, figure := range figuresOf(r) {
		kept.figures[i] = pack(*figure)
	}
	return kept
}

func (l *Requests) share(r *monitor.Request) *monitor.Request {
	var marks strings.Builder
	for _, figure := range r.Estimated {
		marks.WriteString(string(figure))
	}
	for _, note := range r.Notes {
		marks.WriteString(note.Message)
	}
	caller := maybe.Or(r.Caller, monitor.Caller{})
	key := likeness{
		r.ServerID, maybe.Or(r.Model, ""), string(r.State),
		caller.Name, maybe.Or(caller.Address, ""), marks.String(), maybe.Or(caller.PID, 0),
	}
	const mostKinds = 256
	if l.shared == nil || len(l.shared) > mostKinds {
		l.shared = map[likeness]*monitor.Request{}
	}
	if l.shared[key] == nil {
		l.shared[key] = new(*r)
	}
	return l.shared[key]
}

func (l *Requests) take(snapshot *monitor.Snapshot) {
	before := l.promptSeenMs
	l.promptSeenMs = map[string]float32{}
	for i := range snapshot.Requests {
		r := &snapshot.Requests[i]
		l.promptSeenMs[r.ID] = before[r.ID]
		if r.State == requests.Prompt {
			l.promptSeenMs[r.ID] = float32(snapshot.Time.Sub(r.Started).Milliseconds())
		}
		if r.State.Ended() {
			l.ended = append(l.ended, l.keep(r))
			l.unseen++
		}
	}
	l.trim()
}

// trim drops the oldest some at a time, as that moves all the others.
func (l *Requests) trim() {
	const slack = 100
	if len(l.ended) > maxRequests+slack {
		l.ended = slices.Delete(l.ended, 0, len(l.ended)-maxRequests)
		l.unseen = min(l.unseen, len(l.ended))
	}
}

func (l *Requests) show(list []monitor.Request) {
	l.unseen = 0
	l.flying = l.flying[:0]
	for i := range list {
		if !list[i].State.Ended() {
			l.flying = append(l.flying, l.keep(&list[i]))
		}
	}
	slices.SortStableFunc(l.flying, func(a, b Request) int { return cmp.Compare(b.startedMs, a.startedMs) })
}

// Recall adds requests from the history, oldest first. Those that the screen has seen itself are not added again.
func (l *Requests) Recall(list []monitor.Request) {
	type identity struct {
		id        string
		startedMs int64
	}
	known := make(map[identity]bool, len(l.ended))
	for _, r := range l.ended {
		known[identity{r.ID, r.startedMs}] = true
	}
	for i := range list {
		r := &list[i]
		if r.State.Ended() && !known[identity{r.ID, r.Started.UnixMilli()}] {
			l.ended = append(l.ended, l.keep(r))
		}
	}
	slices.SortStableFunc(l.ended, func(a, b Request) int { return cmp.Compare(a.endedMs(), b.endedMs()) })
	l.trim()
}

// Ended is when it did, or its start where that is not known.
func (r *Request) Ended() time.Time { return time.UnixMilli(r.endedMs()) }

func (r *Request) endedMs() int64 {
	_, _, total := r.Millis()
	if math.IsNaN(total) {
		return r.startedMs
	}
	return r.startedMs + int64(total)
}
