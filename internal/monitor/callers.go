package monitor

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/callers"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// FigureState marks a request whose state is inferred from its connection.
const FigureState Figure = "state"

// FigureCaller marks a request whose caller is inferred from its conversation.
const FigureCaller Figure = "caller"

// callerState is what a server keeps of its callers.
type callerState struct {
	board callers.Board
	// socketsRead is set once its connections have been read, which only works on its own machine.
	socketsRead bool
	// ids are those of the tracked requests in flight, and rowIDs those of the ones that only a connection shows.
	ids    map[callers.Key]string
	rowIDs map[int64]string
	last   callers.Result
	// turns has each slot's last finished request.
	turns map[int64]turn
}

// turn is a slot's last finished request, kept to infer who sent the next one.
type turn struct {
	runner *requests.Runner
	caller *Caller
	prompt int64
}

// nameByConversation infers the caller of a request whose connection opened and closed between two rounds.
// If the request found all of its slot's last prompt in the cache, it is the next turn of that prompt's caller.
func (c *callerState) nameByConversation(r callers.Request, out *Request) {
	const (
		// Different programs can send the same short prompt.
		leastPrompt = 128
		// A prompt ends with the opening of the reply, which the next turn can word differently.
		replyOpening = 8
		mostSlots    = 1024
	)
	if !r.State.Ended() || r.Slot < 0 || r.Refused {
		return
	}
	last, prompt := c.turns[r.Slot], maybe.Value(r.Prompt)
	foundAll := !r.Guessed.Cached && maybe.Value(r.Cached) >= last.prompt-replyOpening
	goesOn := last.runner == r.Runner && last.prompt >= leastPrompt && prompt > last.prompt && foundAll
	if out.Caller == nil && last.caller != nil && goesOn {
		out.Caller = new(*last.caller)
		out.estimate(FigureCaller, true)
	}
	if c.turns == nil || len(c.turns) > mostSlots {
		c.turns = map[int64]turn{}
	}
	c.turns[r.Slot] = turn{runner: r.Runner, caller: out.Caller, prompt: prompt}
}

func (c *callerState) read(in *sample.Callers, at time.Duration) {
	c.socketsRead = true
	c.board.Read(in, at)
}

// listRequests builds the round's requests from the trackers' records and the calls on the sockets.
func (s *server) listRequests(tracked []callers.Request, working bool) {
	c := &s.calling
	c.last = c.board.Close(s.callersRound(tracked, working))
	ids, rowIDs := c.ids, c.rowIDs
	c.ids, c.rowIDs = map[callers.Key]string{}, map[int64]string{}
	for i, r := range tracked {
		tie := c.last.Ties[i]
		id := ids[r.Key]
		if id == "" {
			id = s.resumedID(r)
		}
		if id == "" {
			id = rowIDs[tie.Row]
		}
		if id == "" {
			id = s.newRequestID(r.Began)
		}
		if !r.State.Ended() {
			c.ids[r.Key] = id
		}
		s.addRequest(s.tiedRequest(id, r, tie))
	}
	for _, row := range c.last.Rows {
		id := rowIDs[row.Number]
		if id == "" {
			id = s.newRequestID(row.Arrived)
		}
		if !row.State.Ended() {
			c.rowIDs[row.Number] = id
		}
		s.addRequest(s.rowRequest(id, row))
	}
	for _, number := range c.last.Pending {
		c.rowIDs[number] = rowIDs[number]
	}
	s.closeServed()
}

func (s *server) addRequest(r Request) {
	switch {
	case !r.State.Ended():
		s.tracking.inFlight = append(s.tracking.inFlight, r)
	case s.served.kept:
		s.served.seen = append(s.served.seen, unpaired{Request: r})
	default:
		s.host.ended = append(s.host.ended, r)
	}
}

// callersRound sums up what the server's models show, which says how to read its calls.
func (s *server) callersRound(tracked []callers.Request, working bool) callers.Round {
	now := s.host.now
	round := callers.Round{
		Now: now, Interval: s.host.interval, KnownAt: now, Requests: tracked, Working: working,
		// Nothing can run on a server that loads models and has none.
		Tracked: len(s.models) > 0 || s.status.Several, InOrder: len(s.models) <= 1,
		Logged: s.tracking.runners.Logged(), Unstarted: s.tracking.runners.TakeUnstarted(),
	}
	// A server that schedules models prepares each request on its own, and lets them go in any order.
	if s.habits().LoadsOnDemand {
		round.Overtaking = time.Second
	}
	for _, m := range s.models {
		if m.Health != sample.Ready {
			continue
		}
		logged := m.meter.runner.Logged()
		showsSlots := !m.meter.broken && len(m.meter.runner.Slots()) > 0
		if !logged && !showsSlots {
			round.Tracked = false
		}
		if maybe.Value(m.meter.shown.Decode) > 0 {
			round.Decoding += int(min(m.meter.running(), callers.Unlimited))
		}
		round.Working = round.Working || m.meter.running() > 0
		if !logged {
			round.KnownAt = min(round.KnownAt, m.meter.lastAt)
		}
		round.Free = min(round.Free+m.freeSlots(), callers.Unlimited)
	}
	if len(s.models) == 0 && !s.status.Several && s.status.Health == sample.Ready {
		round.Free = callers.Unlimited
	}
	round.Full = round.Free == 0 && len(s.models) > 0
	return round
}

// freeSlots is how many requests the model can be running besides those that its tracker has.
func (m *model) freeSlots() int {
	slots := maybe.Value(m.Slots)
	if shown := len(m.meter.runner.Slots()); shown > 0 {
		slots = int64(shown)
	}
	// vLLM has no slots, but is full while it has a queue.
	a := m.meter.last
	if slots <= 0 && a != nil && maybe.Value(a.Queued) > 0 {
		slots = maybe.Value(a.Running)
	}
	if slots <= 0 {
		return callers.Unlimited
	}
	return int(min(max(0, slots-m.meter.runner.Running()), callers.Unlimited))
}

// tiedRequest is a tracked request, with what its connection adds.
func (s *server) tiedRequest(id string, r callers.Request, tie callers.Tie) Request {
	record, roughWait := tie.Timed(*r.Record)
	out := s.request(id, r.Runner.Model, record)
	out.Caller = describeCaller(tie.Caller)
	s.calling.nameByConversation(r, &out)
	s.judgePrompt(r, &out)
	if roughWait {
		out.estimateOnce(FigureQueueMs, out.QueueMs)
		out.estimateOnce(FigureTTFTMs, out.TTFTMs)
		out.estimateOnce(FigureTotalMs, out.TotalMs)
	}
	return out
}

// rowRequest is a request that only its connection shows.
func (s *server) rowRequest(id string, row callers.Row) Request {
	out := Request{
		ID: id, ServerID: s.id(), State: row.State, Caller: describeCaller(row.Caller),
		Started: stamp(s.host.timeOf(row.Arrived)), Notes: []sample.Note{}, Estimated: []Figure{},
	}
	// On a server with several, it can be waiting for a model that is not loaded yet.
	if len(s.models) == 1 && !s.status.Several {
		out.Model = maybe.NonZero(s.models[0].Name)
	}
	if row.State == requests.Queued {
		out.QueueMs = milliseconds(new(max(0, s.host.now-row.Arrived)))
	}
	if row.State.Ended() {
		out.TotalMs = milliseconds(new(max(0, row.Ended-row.Arrived)))
	}
	out.estimate(FigureState, row.StateGuessed)
	out.estimate(FigureTotalMs, row.EndGuessed)
	return out
}

func describeCaller(c *callers.Caller) *Caller {
	if c == nil {
		return nil
	}
	return &Caller{Name: c.Name, Address: maybe.NonZero(c.Address), PID: maybe.NonZero(c.PID)}
}

// describeCalls gives a server's entries the state and the queue that only its connections show.
// A connection does not tell which model it is for, so they go to a busy entry, or else to the first.
func (s *server) describeCalls(entries []Server) {
	calls := s.calling.last
	answers := s.status.Health == sample.Ready || s.status.Health == sample.Sleeping
	if !s.calling.socketsRead || !answers {
		return
	}
	atWork := slices.IndexFunc(entries, func(e Server) bool { return e.State == Busy || e.State == Stalled || e.State == Loading })
	e := &entries[max(0, atWork)]
	showsNothing := e.State == Up
	if atWork < 0 && e.State != Down {
		s.describeWait(e)
	}
	queueUntold := !slices.ContainsFunc(entries, func(e Server) bool { return e.Queued != nil })
	// A server that shows nothing can have a queue that looks like work.
	queueKnown := !showsNothing || calls.Queued > 0
	if queueUntold && queueKnown {
		e.Queued = new(calls.Queued)
		e.estimate(FigureQueued, calls.Queued > 0)
	}
}

// describeWait corrects the state of an entry that shows no work while a caller waits.
func (s *server) describeWait(e *Server) {
	calls := s.calling.last
	loading := s.tracking.runners.Loading()
	switch {
	case e.State == Up && calls.Running > 0:
		e.State = Busy
	case calls.Waited <= idleAnswer:
	case loading && e.Model == nil:
		e.State, e.DecodeTokS = Loading, nil
	case loading: // the caller waits for another model
	case e.State == Idle && e.Model != nil && calls.Waited >= stallAfter && !s.working:
		e.State = Stalled
	default:
		e.State = Busy
	}
}
