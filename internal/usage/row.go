package usage

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// The figures of a row. Later releases may only add to the end, as rows cross ssh.
const (
	atPromptTokens = iota
	atCachedTokens
	atComputedTokens
	atGenTokens
	atSlot
	atQueue
	atFirstToken
	atTotal
	atRecomputed
	atProgress
	atSecondsLeft
	atPromptSpeed
	atDecodeSpeed
	atContextUsed
	atPID
	// atID is how far the number in the request's id lies after its start.
	atID
	// atDetail is an index into the ledger's details.
	atDetail
	figureCount
)

const (
	unknown = -1
	// A snapshot has times in tenths of a millisecond, and other figures in thousandths.
	perMs      = 10
	perOne     = 1000
	mostFigure = 1 << 50
)

// row is one request that has ended.
type row struct {
	kind      int
	startedMs int64
	figures   [figureCount]int64
}

// kind is what many rows have in common.
type kind struct {
	Owner
	State     requests.State   `json:"state"`
	Address   string           `json:"address,omitempty"`
	Estimated []monitor.Figure `json:"estimated,omitempty"`
	// PromptCounted and GenCounted say that the server's counters hold the tokens that the row lacks.
	PromptCounted bool `json:"prompt_counted,omitempty"`
	GenCounted    bool `json:"gen_counted,omitempty"`
}

type kindKey struct {
	Owner
	state                     requests.State
	address, estimated        string
	promptCounted, genCounted bool
}

// detail is what few rows have.
type detail struct {
	// ID is the end of an id that is not a number near the start.
	ID    string        `json:"id,omitempty"`
	Notes []sample.Note `json:"notes,omitempty"`
}

func (r *row) endedMs() int64 { return r.startedMs + max(r.figures[atTotal], 0)/perMs }

func counts(r *monitor.Request) [atSlot + 1]**int64 {
	return [...]**int64{
		atPromptTokens: &r.PromptTokens, atCachedTokens: &r.CachedTokens, atComputedTokens: &r.ComputedTokens,
		atGenTokens: &r.GenTokens, atSlot: &r.Slot,
	}
}

type fraction struct {
	at    int
	per   float64
	value **float64
}

func fractions(r *monitor.Request) [9]fraction {
	return [...]fraction{
		{atQueue, perMs, &r.QueueMs}, {atFirstToken, perMs, &r.TTFTMs}, {atTotal, perMs, &r.TotalMs},
		{atRecomputed, perOne, &r.RecomputedSeconds}, {atProgress, perOne, &r.PromptProgress},
		{atSecondsLeft, perOne, &r.SecondsLeft}, {atPromptSpeed, perOne, &r.PromptTokS},
		{atDecodeSpeed, perOne, &r.DecodeTokS}, {atContextUsed, perOne, &r.ContextUsed},
	}
}

// add lists a request that has ended. k says what the request itself does not.
func (l *Ledger) add(request *monitor.Request, k kind) {
	caller := maybe.Value(request.Caller)
	k.Server, k.Model, k.Caller = request.ServerID, maybe.Value(request.Model), caller.Name
	k.State, k.Address, k.Estimated = request.State, maybe.Value(caller.Address), request.Estimated
	r := row{kind: l.kindOf(k), startedMs: request.Started.UnixMilli()}
	for at, count := range counts(request) {
		r.figures[at] = maybe.Or(*count, unknown)
	}
	for _, f := range fractions(request) {
		r.figures[f.at] = unknown
		if *f.value != nil {
			r.figures[f.at] = int64(math.Round(**f.value * f.per))
		}
	}
	r.figures[atPID] = int64(maybe.Or(caller.PID, unknown))

	more := detail{Notes: request.Notes}
	idEnd := strings.TrimPrefix(request.ID, request.ServerID+"#")
	number, err := strconv.ParseInt(idEnd, 10, 64)
	r.figures[atID] = number - r.startedMs
	if err != nil || number < r.startedMs {
		r.figures[atID], more.ID = unknown, idEnd
	}
	r.figures[atDetail] = l.detailOf(more)
	l.addRow(&r)
}

func (l *Ledger) kindOf(k kind) int {
	key := kindKey{Owner: k.Owner, state: k.State, address: k.Address, promptCounted: k.PromptCounted, genCounted: k.GenCounted}
	var estimated strings.Builder
	for _, figure := range k.Estimated {
		estimated.WriteString(string(figure))
	}
	key.estimated = estimated.String()
	index, known := l.kindIndex[key]
	if known {
		return index
	}
	if l.kindIndex == nil {
		l.kindIndex = map[kindKey]int{}
	}
	l.kindIndex[key] = len(l.Kinds)
	l.Kinds = append(l.Kinds, k)
	return l.kindIndex[key]
}

func (l *Ledger) detailOf(d detail) int64 {
	if d.ID == "" && len(d.Notes) == 0 {
		return unknown
	}
	text, _ := json.Marshal(d) // it holds only text
	index, known := l.detailIndex[string(text)]
	if !known {
		if l.detailIndex == nil {
			l.detailIndex = map[string]int{}
		}
		index = len(l.Details)
		l.detailIndex[string(text)] = index
		l.Details = append(l.Details, text)
	}
	return int64(index)
}

// addRow packs a row as varints: its kind, its start after the last row's, a bit for each known figure, and those figures.
func (l *Ledger) addRow(r *row) {
	var known uint64
	for at, figure := range r.figures {
		if figure >= 0 {
			known |= 1 << at
		}
	}
	l.rows = binary.AppendUvarint(l.rows, uint64(r.kind))
	l.rows = binary.AppendVarint(l.rows, r.startedMs-l.lastStarted)
	l.rows = binary.AppendUvarint(l.rows, known)
	for _, figure := range r.figures {
		if figure >= 0 {
			l.rows = binary.AppendUvarint(l.rows, uint64(figure))
		}
	}
	l.lastStarted = r.startedMs
}

// unpacker reads varints until one is cut off.
type unpacker struct {
	rest   []byte
	broken bool
}

func (u *unpacker) next() uint64 {
	value, size := binary.Uvarint(u.rest)
	if size <= 0 {
		u.broken = true
		return 0
	}
	u.rest = u.rest[size:]
	return value
}

func (u *unpacker) nextSigned() int64 {
	value := u.next()
	return int64(value>>1) ^ -int64(value&1)
}

// each yields the rows up to any damage. It uses one row for all of them.
func (l *Ledger) each(yield func(*row) bool) {
	u := unpacker{rest: l.rows}
	r := row{startedMs: l.ShiftMs}
	for len(u.rest) > 0 {
		kind := u.next()
		r.startedMs += u.nextSigned()
		known := u.next()
		for at := 0; at < figureCount || known != 0; at, known = at+1, known>>1 {
			figure := int64(unknown)
			if known&1 != 0 {
				figure = int64(min(u.next(), mostFigure))
			}
			if at < figureCount {
				r.figures[at] = figure
			}
		}
		if u.broken || kind >= uint64(len(l.Kinds)) {
			return
		}
		r.kind = int(kind)
		if !yield(&r) {
			return
		}
	}
}

// request is a row as a snapshot showed it.
func (l *Ledger) request(r *row) monitor.Request {
	k := &l.Kinds[r.kind]
	out := monitor.Request{
		ServerID: k.Server, Model: maybe.NonZero(k.Model), State: k.State, Started: time.UnixMilli(r.startedMs).UTC(),
		Notes: []sample.Note{}, Estimated: append([]monitor.Figure{}, k.Estimated...),
	}
	if k.Caller != "" {
		out.Caller = &monitor.Caller{Name: k.Caller, Address: maybe.NonZero(k.Address)}
		if r.figures[atPID] != unknown {
			out.Caller.PID = new(int(r.figures[atPID]))
		}
	}
	for at, count := range counts(&out) {
		if r.figures[at] != unknown {
			*count = new(r.figures[at])
		}
	}
	for _, f := range fractions(&out) {
		if r.figures[f.at] != unknown {
			*f.value = new(float64(r.figures[f.at]) / f.per)
		}
	}
	var more detail
	index := r.figures[atDetail]
	if index != unknown && index < int64(len(l.Details)) {
		_ = json.Unmarshal(l.Details[index], &more) // a damaged note is left out
		stream.CleanAll(&more)
		out.Notes = append(out.Notes, more.Notes...)
	}
	if more.ID == "" {
		more.ID = strconv.FormatInt(r.startedMs+max(r.figures[atID], 0), 10)
	}
	out.ID = k.Server + "#" + more.ID
	return out
}
