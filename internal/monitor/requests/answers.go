package requests

import (
	"net/http"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// Ollama logs each HTTP request's status and duration among its runner's lines, with no task id.
// This file pairs those "answers" with requests. The duration includes any wait for a slot or a load.

const (
	// Ollama's status for a request whose caller left during a load. Later on it logs 500, or 200 for a stream that has begun.
	statusClientLeft = 499
	// The lines about one request's end are no further apart than this.
	nearLines = 64
)

func (f fact) failed() bool { return f.Status >= http.StatusBadRequest && f.Status != statusClientLeft }

// keepAnswer keeps an answer until the round's end, when its runner's lines are in.
func (rs *Runners) keepAnswer(f fact) {
	rs.withdrawals = slices.DeleteFunc(rs.withdrawals, func(w fact) bool { return f.lineNumber-w.lineNumber >= nearLines })
	if f.Status >= http.StatusBadRequest && len(rs.withdrawals) > 0 {
		rs.withdrawals = rs.withdrawals[1:]
		f.Status, f.withdrawn = statusClientLeft, true
	}
	if !f.old {
		rs.answers = keep(rs.answers, f)
		rs.endFailedLoads(f)
	}
}

// pairAnswers gives each answer to the request whose last line is nearest in the log.
func (rs *Runners) pairAnswers(now time.Duration) {
	if len(rs.answers) == 0 {
		return
	}
	var ended []*record
	for _, r := range rs.list {
		for _, request := range r.records {
			if request.log.released && !request.unlisted {
				ended = append(ended, request)
			}
		}
	}
	rs.answers = slices.DeleteFunc(rs.answers, func(f fact) bool {
		if request := nearest(ended, f); request != nil {
			request.answer(f)
			return true
		}
		// Its runner's last line can come a moment later.
		if rs.showsSlots && f.at >= rs.logReadAt && f.Status < http.StatusBadRequest {
			return false
		}
		rs.unpaired(f, now)
		return true
	})
}

func nearest(ended []*record, f fact) (best *record) {
	const rounding = time.Millisecond
	if f.withdrawn {
		return nil
	}
	least := int64(nearLines)
	for _, r := range ended {
		distance := max(r.log.lineNumber-f.lineNumber, f.lineNumber-r.log.lineNumber)
		served := maybe.Value(r.PromptTime) + maybe.Value(r.DecodeTime)
		callerLeft := r.State == Cancelled && f.Status >= statusClientLeft
		sameOutcome := callerLeft || f.failed() == (r.State == Failed)
		tooLong := r.log.timed && served > millis(f.Ms)+rounding
		fits := !r.log.answered && !tooLong && sameOutcome
		if fits && distance < least {
			best, least = r, distance
		}
	}
	return best
}

func (r *record) answer(f fact) {
	r.log.answered = true
	took := millis(f.Ms)
	if !r.log.timed || r.PromptTime == nil {
		if r.Slack > 0 {
			r.Began = r.Ended - took
		}
		return
	}
	served := *r.PromptTime + *r.DecodeTime
	r.Waited = new(max(0, took-served))
	if r.Slack > 0 {
		r.Began = r.Ended - served
	}
}

// unpaired makes a record of an answer that no slot explains: an error, or any of a runner that logs no slots.
func (rs *Runners) unpaired(f fact, now time.Duration) {
	failed := f.failed()
	var listed []*Runner
	for _, r := range rs.list {
		if r.listed {
			listed = append(listed, r)
		}
		// A runner takes a moment to notice that a caller has left, and its crash fails requests that have records already.
		if f.Status >= statusClientLeft && !f.withdrawn && r.Running() > 0 {
			return
		}
	}
	if rs.showsSlots && f.Status < http.StatusBadRequest {
		return
	}
	var runner *Runner
	if len(listed) == 1 && !failed {
		runner = listed[0]
	} else {
		runner = rs.nameless(now)
	}
	r := runner.open(noTask, noTask, f.earliest-millis(f.Ms), f.at-millis(f.Ms))
	state := Done
	if failed {
		state = Failed
	} else if f.Status == statusClientLeft {
		state = Cancelled
	}
	r.end(state, r.Began+millis(f.Ms))
	if f.Kind == sample.LogEmbedded {
		r.Generated = new(int64(0))
	}
	if cut := take(&rs.cuts, func(c fact) bool { return c.lineNumber < f.lineNumber }); cut != nil {
		r.CutFrom, r.Prompt = cut.Tokens, &cut.Limit
	}
	runner.work.worked = runner.work.worked || state == Done
}

// nameless is the runner of the requests whose model is not known.
func (rs *Runners) nameless(now time.Duration) *Runner {
	i := slices.IndexFunc(rs.list, func(r *Runner) bool { return r.nameless })
	if i >= 0 {
		rs.list[i].since = now
		return rs.list[i]
	}
	r := rs.add(0, now)
	r.nameless, r.gone = true, true
	return r
}

// noteServed marks the newest request as served after a successful answer, if it is its runner's first. With a
// keep-alive of zero, Ollama can end a runner before the runner has logged the request's end.
func (rs *Runners) noteServed(f fact) {
	for _, r := range slices.Backward(rs.list) {
		if request := r.log.newest; request != nil {
			request.log.served = request.Task == 0 && f.Status < http.StatusBadRequest
			return
		}
	}
}

// endServed ends the requests of an unloaded runner that were answered or had all their tokens, though its log never told their end.
func (t *Tracker) endServed(at time.Duration) {
	for _, r := range t.records {
		whole := r.log.served || r.log.timed
		if r.State.Ended() || !whole {
			continue
		}
		r.end(Done, at)
		r.Guessed.Times = true
		if !r.log.timed {
			r.Generated, t.work.guessed = nil, true
		}
	}
}
