package usage

import (
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const minuteMs = 60_000

// Keeper writes a Ledger from one monitor's snapshots. The zero value is ready.
type Keeper struct {
	ledger Ledger
	// open has the index of each owner's latest span.
	open     map[Owner]int
	lastMs   int64
	counters map[string]*counters
}

// KeeperFrom returns a Keeper that begins at s: what the servers' counters hold by then is not counted.
func KeeperFrom(s *monitor.Snapshot) *Keeper {
	k := &Keeper{}
	for i := range s.Servers {
		if e := &s.Servers[i]; e.Model != nil {
			c := k.countersOf(e.ID)
			c.read(e, false, round{})
			c.surplus = Unlisted{}
		}
	}
	return k
}

// round is the time from one snapshot to the next. It has no length after a gap.
type round struct{ fromMs, toMs int64 }

// Add takes the next snapshot. interval is the usual time between two.
func (k *Keeper) Add(s *monitor.Snapshot, interval time.Duration) {
	now := round{k.lastMs, s.Time.UnixMilli()}
	longest := 3 * max(interval, time.Second)
	if now.toMs < now.fromMs || now.toMs-now.fromMs > longest.Milliseconds() {
		now.fromMs = now.toMs
	}
	k.lastMs = now.toMs

	servers := groupByServer(s)
	for i := range s.Requests {
		if r := &s.Requests[i]; r.State.Ended() {
			k.ledger.add(r, servers[r.ServerID].kindOf(r))
		}
	}
	for i := range s.Hosts {
		host := &s.Hosts[i]
		if host.Problem != nil {
			continue
		}
		k.extend(Owner{Host: host.Name}, now)
		var entries []entry
		for j := range s.Servers {
			if e := &s.Servers[j]; e.Host == host.Name {
				entries = append(entries, servers[e.ID].entry(e))
			}
		}
		for _, e := range entries {
			span := k.extend(e.owner(), now)
			span.Blind = span.Blind || e.State == monitor.Up || e.State == monitor.Unauthorized
		}
		k.addEnergy(host, entries, now)
	}
	k.addUnlisted(s, servers, now)
}

// Take returns what was added since the last call.
func (k *Keeper) Take() *Ledger {
	taken := k.ledger
	k.ledger, k.open = Ledger{}, nil
	return &taken
}

// extend makes the owner's spans cover a round, and returns the last of them, which is good until the next call.
func (k *Keeper) extend(owner Owner, r round) *Span {
	if k.open == nil {
		k.open = map[Owner]int{}
	}
	index, known := k.open[owner]
	for {
		if known && k.ledger.Spans[index].takes(r) {
			span := &k.ledger.Spans[index]
			minuteEnd := (span.FromMs/minuteMs + 1) * minuteMs
			span.LengthMs = min(r.toMs, minuteEnd) - span.FromMs
			if r.toMs <= minuteEnd {
				return span
			}
			r.fromMs = minuteEnd
		}
		index, known = len(k.ledger.Spans), true
		k.open[owner] = index
		k.ledger.Spans = append(k.ledger.Spans, Span{Owner: owner, FromMs: r.fromMs})
	}
}

// takes says whether a round goes on from the span. A caller's span may have pauses within
// its minute, as it tells only of energy, and not of when llmtop recorded.
func (s *Span) takes(r round) bool {
	if s.Caller != "" && r.fromMs >= s.toMs() {
		return r.fromMs/minuteMs == s.FromMs/minuteMs
	}
	return r.fromMs <= s.toMs() && s.toMs() <= r.toMs
}

// server is one server's part of a snapshot.
type server struct {
	entries  []*monitor.Server
	requests []*monitor.Request
}

func groupByServer(s *monitor.Snapshot) map[string]server {
	servers := make(map[string]server, len(s.Servers))
	for i := range s.Servers {
		e := &s.Servers[i]
		group := servers[e.ID]
		group.entries = append(group.entries, e)
		servers[e.ID] = group
	}
	for i := range s.Requests {
		r := &s.Requests[i]
		group := servers[r.ServerID]
		group.requests = append(group.requests, r)
		servers[r.ServerID] = group
	}
	return servers
}

func (s server) kindOf(r *monitor.Request) (k kind) {
	k.Host = sample.ParseServerID(r.ServerID).Host // for a server that has just gone
	for _, e := range s.entries {
		k.Host = e.Host
		if s.ranOn(r, e) {
			k.PromptCounted = r.PromptTokens == nil && e.PromptTokens != nil
			k.GenCounted = r.GenTokens == nil && e.GeneratedTokens != nil
		}
	}
	return k
}

func (s server) ranOn(r *monitor.Request, e *monitor.Server) bool {
	if r.Model == nil {
		return len(s.entries) == 1
	}
	return *r.Model == maybe.Value(e.Model)
}

// entry is a model, with the requests that it worked on in a round.
type entry struct {
	*monitor.Server
	served []*monitor.Request
}

func (s server) entry(e *monitor.Server) entry {
	out := entry{Server: e}
	for _, r := range s.requests {
		if r.State != requests.Queued && s.ranOn(r, e) {
			out.served = append(out.served, r)
		}
	}
	return out
}

func (e entry) owner() Owner { return Owner{Host: e.Host, Server: e.ID, Model: maybe.Value(e.Model)} }

func (e entry) worked() bool { return e.State == monitor.Busy || len(e.served) > 0 }
