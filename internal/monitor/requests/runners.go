package requests

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/sample"
)

// Runner is one run of one model: a llama-server itself, or a worker of a server with several.
type Runner struct {
	Tracker
	// Model is empty until the server has said which one it runs.
	Model string
	// Port is where it listens, if it is a worker and that is known.
	Port int
	// listed is set while its server lists it. Else it has not been since that time.
	listed bool
	since  time.Duration
	// loading is set from the log's word of its start, at loadBegan, until the load has ended, well or not.
	loading   bool
	loadBegan time.Duration
	// gone is set once it is no longer listed. old is set if it started before watching began.
	gone, old bool
	// nameless is set for the one that stands for no model.
	nameless bool
}

// Runners are those of one server. They share its log, whose lines seldom say which one wrote them.
type Runners struct {
	list []*Runner
	// choices have the lines about a slot that come before its request is named.
	choices []fact
	cuts    []fact
	answers []fact
	// logReadAt is when the log was last read, and place counts its lines.
	logReadAt  time.Duration
	lineNumber int64
	// showsSlots is set once the log has told of a slot, as that of an Ollama before 0.30 never does.
	showsSlots bool
	// logged is set once the log has had a line of a kind that only a log which tells of requests has.
	logged bool
	// withdrawals wait for their answers, and unstarted are the cancellations of tasks that never had a slot.
	withdrawals, unstarted []fact
	// loggedPorts are those of runners that the log told of, and that a slow server has yet to list.
	loggedPorts []int
	// lost is set if the log has skipped lines in this round, and lostBefore if it did in the last.
	lost, lostBefore bool
}

const (
	// A runner that is not listed is kept this long for its last lines, or for its server to name it.
	unlistedFor = 6 * time.Second
	maxRunners  = 256
	// A load whose end the log has not told by then has failed.
	longestLoad = 30 * time.Minute
	// No more lines than this wait for the one that they belong to.
	maxWaiting = 1024
)

// List returns the runner of a model that the server lists, given the one that it had before, if any.
func (rs *Runners) List(model string, port int, had *Runner, now time.Duration) *Runner {
	samePort := had != nil && (port == 0 || port == had.Port)
	if samePort && !rs.replaced(had) {
		had.Model = model
		return had
	}
	r := rs.unlisted(model, port)
	switch {
	case r == nil && had != nil && had.Port == 0:
		r = had
	case r == nil:
		r = rs.add(port, now)
		r.Fresh = had != nil
		r.log.follows = slices.Contains(rs.loggedPorts, port)
	}
	if had != nil && had != r {
		rs.Unlist(had, now)
	}
	r.Model, r.Port, r.listed = model, cmp.Or(port, r.Port), true
	return r
}

// replaced reports whether the log has named a later runner for the same model.
func (rs *Runners) replaced(r *Runner) bool {
	later := rs.list[slices.Index(rs.list, r)+1:]
	return r.latest == nil && slices.ContainsFunc(later, func(other *Runner) bool { return other.Model == r.Model })
}

// unlisted finds the runner that the log told of before its server did.
func (rs *Runners) unlisted(model string, port int) *Runner {
	for _, r := range slices.Backward(rs.list) {
		if r.listed || r.gone {
			continue
		}
		portsKnown := port != 0 && r.Port != 0
		nameFits := r.Model == model || r.Model == ""
		if portsKnown && r.Port == port {
			return r
		}
		if !portsKnown && nameFits {
			return r
		}
	}
	return nil
}

// Loading reports whether the log has told of a load that has not ended.
func (rs *Runners) Loading() bool {
	return slices.ContainsFunc(rs.list, func(r *Runner) bool { return r.loading && !r.gone })
}

// Unlist says that a runner's server no longer lists it.
func (rs *Runners) Unlist(r *Runner, now time.Duration) { r.listed, r.gone, r.since = false, true, now }

func (rs *Runners) add(port int, now time.Duration) *Runner {
	r := &Runner{Port: port, since: now}
	r.closedAt = rs.logReadAt
	i := slices.IndexFunc(rs.list, func(r *Runner) bool { return !r.listed })
	if i >= 0 && len(rs.list) >= maxRunners {
		rs.list = slices.Delete(rs.list, i, i+1)
	}
	rs.list = append(rs.list, r)
	return r
}

// Hear takes the lines that the log gained.
func (rs *Runners) Hear(log *sample.Log, now time.Duration) {
	if log.Lost {
		rs.lose()
	}
	// A log that loses lines in every round is ignored: it would show a few requests, and miss the rest.
	if rs.lost && rs.lostBefore {
		return
	}
	for _, line := range log.Facts {
		rs.lineNumber++
		f := fact{LogFact: bounded(line), old: log.Old, lineNumber: rs.lineNumber}
		f.at = now - millis(float64(f.AgoMs))
		f.earliest = f.at
		if f.Vague && !f.old {
			f.earliest = min(rs.logReadAt, f.at-time.Millisecond)
		}
		rs.applyLine(f, now)
	}
}

// lose resets what depends on an unbroken log, after lines were skipped.
func (rs *Runners) lose() {
	rs.choices, rs.cuts, rs.answers, rs.lost = nil, nil, nil, true
	for _, r := range rs.list {
		r.log.follows, r.log.clock.known, r.log.clock.unsettled = false, false, nil
		r.work.gap = true
	}
}

// bounded keeps a recording that was tampered with from making sums overflow.
func bounded(f sample.LogFact) sample.LogFact {
	const most = 1e12
	f.Tokens, f.Limit, f.Task = max(0, min(f.Tokens, most)), max(0, min(f.Limit, most)), max(0, min(f.Task, most))
	f.Ms, f.Share, f.Kept = max(0, min(f.Ms, most)), max(0, min(f.Share, 1)), max(0, min(f.Kept, 1))
	return f
}

// Logged reports whether the server has a log that tells of its requests, however late that is.
func (rs *Runners) Logged() bool { return rs.logged }

// TakeUnstarted counts the tasks that were cancelled before they had a slot, since it was last called.
// They get no records, as a poll that was given up leaves the same line.
func (rs *Runners) TakeUnstarted() int {
	n := len(rs.unstarted)
	rs.unstarted = nil
	return n
}

func (rs *Runners) applyLine(f fact, now time.Duration) {
	switch f.Kind {
	case sample.LogLoading:
		rs.logged = true
		rs.loading(f, now)
	case sample.LogLoaded:
		for _, r := range rs.list {
			r.loading = false
		}
	case sample.LogNamed:
		n := len(rs.list)
		if n > 0 && rs.list[n-1].Model == "" && rs.list[n-1].Port != 0 {
			rs.list[n-1].Model = f.Name
		}
	case sample.LogBuffer:
	case sample.LogMatched, sample.LogUnmatched:
		rs.choices = keep(rs.choices, f)
	case sample.LogCut:
		rs.cuts = keep(rs.cuts, f)
	case sample.LogWithdrawn:
		rs.withdrawals = keep(rs.withdrawals, f)
	case sample.LogAnswered, sample.LogEmbedded:
		rs.logged = true
		rs.noteServed(f)
		rs.keepAnswer(f)
	case sample.LogBegan:
		rs.logged, rs.showsSlots = true, true
		take(&rs.unstarted, func(c fact) bool { return c.Task == f.Task })
		choice := take(&rs.choices, func(c fact) bool { return c.Slot == f.Slot && c.Port == f.Port })
		rs.writerOf(f, now).begin(f, choice)
	default:
		rs.applyRequestLine(f)
	}
}

func keep(list []fact, f fact) []fact {
	return append(slices.Delete(list, 0, max(0, len(list)+1-maxWaiting)), f)
}

// take removes the facts that fit, and returns the last of them, or nil.
func take(list *[]fact, fits func(fact) bool) (last *fact) {
	*list = slices.DeleteFunc(*list, func(f fact) bool {
		if !fits(f) {
			return false
		}
		last = new(f)
		return true
	})
	return last
}

// loading takes the start of a worker, or a server's own load.
func (rs *Runners) loading(f fact, now time.Duration) {
	// A worker's own line about its load has no port. Its server has logged the same load already.
	hasWorkers := slices.ContainsFunc(rs.list, func(r *Runner) bool { return r.Port != 0 && !r.gone })
	if f.Port == 0 && hasWorkers {
		return
	}
	i := slices.IndexFunc(rs.list, func(r *Runner) bool { return r.Port == f.Port && !r.gone })
	if i < 0 {
		r := rs.add(f.Port, now)
		r.Fresh, r.old = !f.old, f.old
		r.loading, r.loadBegan = true, f.at
		return
	}
	r := rs.list[i]
	if r.log.newest != nil || f.Port == 0 {
		r.restart(f.at)
		r.log.reloaded = true
	}
}

// endFailedLoads takes an answer. A load has no line of its own for every way to fail, but its caller gets an error.
func (rs *Runners) endFailedLoads(answer fact) {
	if answer.Status < statusClientLeft {
		return
	}
	asked := answer.earliest - millis(answer.Ms)
	for _, r := range rs.list {
		if asked <= r.loadBegan {
			r.loading = false
		}
	}
}

// Close ends a round, and hands on each runner's.
func (rs *Runners) Close(now time.Duration, each func(*Runner, Round)) {
	rs.pairAnswers(now)
	rs.logReadAt = now
	rs.lost, rs.lostBefore = false, rs.lost
	rs.list = slices.DeleteFunc(rs.list, func(r *Runner) bool {
		if now-r.loadBegan > longestLoad {
			r.loading = false
		}
		if r.loading && !r.old {
			r.since = now
		}
		expired := !r.listed && (now-r.since > unlistedFor || now < r.since)
		// A new runner's round stays open until its model's name is known.
		if r.Model == "" && !r.nameless && !expired {
			return false
		}
		hadLastRound := r.gone && r.since < now
		if hadLastRound || expired {
			r.endServed(r.since)
			r.Abandon(r.since)
		}
		each(r, r.Close(now))
		if expired && !r.gone && r.Port != 0 && r.Logged() {
			rs.loggedPorts = append(rs.loggedPorts[max(0, len(rs.loggedPorts)+1-maxRunners):], r.Port)
		}
		return expired
	})
}
