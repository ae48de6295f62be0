package monitor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// This file adds the callers' connections to the simulated server, and a machine that is too busy to read them in time.

// machine is how well llmtop gets to do its rounds.
type machine struct {
	// lag is the most milliseconds that pass between two sources of a round.
	lag int
	// skipped is the share of rounds in which a source is not read at all.
	skipped float64
	// lying sockets show calls that were never made, and the true ones at wrong times and in wrong phases.
	lying bool
}

// network is the simulated server's port.
type network struct {
	*simulation
	machine
	chance *rand.Rand
	ids    map[*simRequest]int64
	// open are the requests of the last reading.
	open   []*simRequest
	lastID int64
	// withdrawn counts the callers that left the queue.
	withdrawn int
}

func userName(user int) string { return fmt.Sprint("user", user) }

// Users differ in whether they ask for a stream, and in whether they keep their connections.
func (r *simRequest) streams() bool   { return r.user%2 == 0 }
func (r *simRequest) keepsOpen() bool { return r.user%3 == 0 && r.giveUp == 0 }

func (n *network) call(r *simRequest) sample.Call {
	if n.ids[r] == 0 {
		n.lastID++
		n.ids[r] = n.lastID
	}
	return sample.Call{ID: n.ids[r], Name: userName(r.user), Phase: sample.CallWaiting, ArrivedMs: (n.now - r.arrived).Milliseconds(), Bytes: 200 + 4*r.prompt}
}

func (n *network) readSockets() *sample.Callers {
	open := slices.Clone(n.queue)
	for _, slot := range n.slots {
		if slot.request != nil {
			open = append(open, slot.request)
		}
	}
	var calls []sample.Call
	for _, r := range n.open {
		askedAgain := slices.ContainsFunc(open, func(next *simRequest) bool { return next.user == r.user })
		if r.generated == r.reply && r.keepsOpen() && !askedAgain {
			call := n.call(r)
			call.Phase, call.SentMs = sample.CallAnswered, (n.now - r.endedAt).Milliseconds()
			calls = append(calls, call)
		}
	}
	for _, r := range open {
		call := n.call(r)
		if r.streams() && r.generated > 0 {
			call.Phase = sample.CallStreaming
		}
		calls = append(calls, call)
	}
	n.open = open
	if n.lying {
		calls = n.lie(calls)
	}
	return &sample.Callers{Calls: calls}
}

func (n *network) lie(calls []sample.Call) []sample.Call {
	phases := []sample.CallPhase{sample.CallWaiting, sample.CallUnsure, sample.CallOpened, sample.CallStreaming, sample.CallAnswered}
	n.lastID++
	calls = append(calls, sample.Call{ID: n.lastID, Name: "nobody", Phase: sample.CallWaiting, Bytes: 2000})
	for i := range calls {
		if n.chance.IntN(3) == 0 {
			calls[i].Phase = phases[n.chance.IntN(len(phases))]
			calls[i].ArrivedMs, calls[i].In = n.chance.Int64N(5000), n.chance.Int64N(4)
		}
	}
	return calls
}

// withdraw has the last caller in the queue give up, once its connection has been read.
func (n *network) withdraw() {
	last := len(n.queue) - 1
	if last < 0 || n.ids[n.queue[last]] == 0 {
		return
	}
	r := n.queue[last]
	n.queue, n.asksAt[r.user] = n.queue[:last], n.now+time.Second
	n.withdrawn++
	if n.generation != ollama040 {
		n.log(sample.LogFact{Kind: sample.LogCancelled, Task: r.task})
		return
	}
	n.log(sample.LogFact{Kind: sample.LogWithdrawn})
	n.log(sample.LogFact{Kind: sample.LogAnswered, Status: 500, Ms: (n.now - r.arrived).Seconds() * 1000})
}

// pause lets the server work while llmtop waits for a core, and reports whether the next source gets read.
func (n *network) pause() (read bool) {
	n.runUntil(n.now + time.Duration(n.chance.IntN(n.lag+1))*time.Millisecond)
	return n.chance.Float64() >= n.skipped
}

// watchSockets returns every row that llmtop showed, as it was last.
func watchSockets(g generation, load traffic, on machine, impatient bool, seed uint64) (*network, map[string]monitor.Request, int) {
	const interval = 500 * time.Millisecond
	if g == ollama040 {
		load.slots = 1
	}
	n := &network{simulation: newSimulation(g, load, seed, 3*time.Second), machine: on, chance: rand.New(rand.NewPCG(seed, 2)), ids: map[*simRequest]int64{}}
	var m monitor.Monitor
	send := func(s sample.Sample) {
		s.Host, s.Server, s.Mono, s.Time = "h", "s", n.now, time.Unix(1e9, 0).Add(n.now)
		m.Apply(s)
	}
	send(sample.Sample{Start: &sample.Start{Interval: interval}})
	send(sample.Sample{Found: &sample.Found{Name: "s", Local: true}})
	send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Metered: true}}}})
	send(sample.Sample{Log: &sample.Log{Old: true, Facts: []sample.LogFact{{Kind: sample.LogLoading}, {Kind: sample.LogLoaded}}}})
	send(sample.Sample{Activity: n.poll(true, false)})
	rows, ends := map[string]monitor.Request{}, 0
	for round := range 120 {
		n.stopped = round >= 70
		if impatient && round%5 == 0 {
			n.withdraw()
		}
		n.runUntil(n.now + interval)
		if n.pause() {
			send(sample.Sample{Callers: n.readSockets()})
		}
		if n.pause() {
			send(sample.Sample{Activity: n.poll(true, false)})
		}
		if n.pause() {
			send(sample.Sample{Log: n.readLog()})
		}
		send(sample.Sample{Tick: &sample.Tick{}})
		for _, r := range m.Tick(time.Time{}).Requests {
			rows[r.ID] = r
			if r.State.Ended() {
				ends++
			}
		}
	}
	return n, rows, ends
}

var (
	quietMachine = machine{lag: 2}
	machines     = map[string]machine{
		"quiet":      quietMachine,
		"busy":       {lag: 300},
		"overloaded": {lag: 2000, skipped: 0.3},
		"lying":      {lag: 300, skipped: 0.3, lying: true},
	}
	socketLoads = map[string]traffic{
		"tiny":       {users: 3, slots: 1, reply: tiny, prompt: tiny, think: [2]int{1, 600}},
		"queueing":   {users: 4, slots: 1, reply: short, prompt: chat, think: [2]int{1, 2000}},
		"side-by":    {users: 4, slots: 2, reply: short, prompt: chat, think: [2]int{1, 2000}},
		"cancelling": {users: 3, slots: 1, reply: short, prompt: chat, think: [2]int{3, 900}, cancel: 0.5},
	}
)

func eachSocketLoad(t *testing.T, check func(t *testing.T, g generation, load traffic, seed uint64)) {
	for genName, g := range generations {
		for loadName, load := range socketLoads {
			t.Run(genName+"/"+loadName, func(t *testing.T) {
				t.Parallel()
				for seed := range uint64(2) {
					check(t, g, load, seed)
				}
			})
		}
	}
}

func countRows(rows map[string]monitor.Request, holds func(monitor.Request) bool) (n int) {
	for _, r := range rows {
		if holds(r) {
			n++
		}
	}
	return n
}

func hasEnded(r monitor.Request) bool { return r.State.Ended() }

func TestWithALogEachRequestEndsOnceWhateverTheSocketsSay(t *testing.T) {
	eachSocketLoad(t, func(t *testing.T, g generation, load traffic, seed uint64) {
		for name, on := range machines {
			n, rows, ends := watchSockets(g, load, on, false, seed)
			if ids := countRows(rows, hasEnded); ends != len(n.ended) || ids != ends {
				t.Errorf("%s, seed %d: %d rows with %d ids for %d requests", name, seed, ends, ids, len(n.ended))
			}
		}
	})
}

func TestRequestKeepsOneIDAndGetsNoWrongCaller(t *testing.T) {
	eachSocketLoad(t, func(t *testing.T, g generation, load traffic, seed uint64) {
		// Where the sockets are read well before the log, a few requests in a hundred can be taken for their neighbours.
		for name, share := range map[string]float64{"quiet": 0, "busy": 0.02} {
			n, rows, _ := watchSockets(g, load, machines[name], false, seed)
			allowed := int(math.Ceil(share * float64(len(rows))))
			if len(rows) > len(n.ended)+allowed {
				t.Errorf("%s, seed %d: %d ids for %d requests", name, seed, len(rows), len(n.ended))
			}
			wrong := countRows(rows, func(r monitor.Request) bool { return r.State == requests.Done && r.Caller != nil && !n.sent(r) })
			named := countRows(rows, func(r monitor.Request) bool { return r.Caller != nil })
			fewNamed := name == "quiet" && 4*named < len(rows)
			if wrong > allowed || fewNamed {
				t.Errorf("%s, seed %d: of %d rows, %d have a caller and %d a wrong one", name, seed, len(rows), named, wrong)
			}
		}
	})
}

// sent reports whether the row's caller made a request with its counts.
func (n *network) sent(row monitor.Request) bool {
	return slices.ContainsFunc(n.ended, func(r simRequest) bool {
		sameCounts := r.prompt == maybe.Value(row.PromptTokens) && r.generated == maybe.Value(row.GenTokens)
		return sameCounts && userName(r.user) == row.Caller.Name
	})
}

func TestCallerThatLeavesTheQueueIsOneCancelledRow(t *testing.T) {
	for name, g := range generations {
		for seed := range uint64(3) {
			n, rows, ends := watchSockets(g, socketLoads["queueing"], quietMachine, true, seed)
			cancelled := countRows(rows, func(r monitor.Request) bool { return r.State == requests.Cancelled })
			if n.withdrawn == 0 || cancelled != n.withdrawn || ends != len(n.ended)+n.withdrawn {
				t.Errorf("%s, seed %d: %d left and %d were served, and %d of %d rows are cancelled", name, seed, n.withdrawn, len(n.ended), cancelled, ends)
			}
		}
	}
}
