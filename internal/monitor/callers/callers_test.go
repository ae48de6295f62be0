package callers_test

import (
	"testing"
	"time"

	"llmtop/internal/monitor/callers"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// rig is a server with a log and so many slots. Its rounds are a second apart.
type rig struct {
	board callers.Board
	now   time.Duration
	slots int
	// unstarted is how many cancellations in the queue the log tells of in the next round.
	unstarted int
	// readMs is how late the sockets are told of.
	readMs int64
}

func newRig(slots int) *rig { return &rig{now: 10 * time.Second, slots: slots} }

func (r *rig) round(calls []sample.Call, records ...requests.Record) callers.Result {
	r.board.Read(&sample.Callers{Calls: calls, ReadMs: r.readMs}, r.now)
	round := callers.Round{Now: r.now, KnownAt: r.now, Interval: time.Second, Tracked: true, Logged: true, Unstarted: r.unstarted, InOrder: true, Free: r.slots}
	for _, record := range records {
		round.Requests = append(round.Requests, callers.Request{Key: callers.Key{Number: record.Task}, Record: &record})
		if !record.State.Ended() {
			round.Free--
		}
	}
	round.Full, round.Working = round.Free == 0, round.Free < r.slots
	r.now, r.unstarted = r.now+time.Second, 0
	return r.board.Close(round)
}

func waiting(id int64, name string, agoMs int64) sample.Call {
	return sample.Call{ID: id, Name: name, Phase: sample.CallWaiting, ArrivedMs: agoMs, Bytes: 2000}
}

func running(task int64, began time.Duration) requests.Record {
	return requests.Record{Task: task, State: requests.Prompt, Began: began}
}

func nameOf(c *callers.Caller) string {
	if c == nil {
		return "unknown"
	}
	return c.Name
}

func TestFirstToComeHasTheSlotAndTheOtherWaits(t *testing.T) {
	got := newRig(1).round([]sample.Call{waiting(1, "agent", 900), waiting(2, "editor", 400)}, running(1, 9101*time.Millisecond))
	if nameOf(got.Ties[0].Caller) != "agent" || len(got.Rows) != 1 || got.Queued != 1 {
		t.Fatalf("%+v", got)
	}
	if row := got.Rows[0]; nameOf(row.Caller) != "editor" || row.State != requests.Queued || got.Waited != 900*time.Millisecond {
		t.Errorf("%+v after %v", row, got.Waited)
	}
}

func TestWhereTwoFitTheCallerIsUnknownUntilOneIsAnswered(t *testing.T) {
	r, record := newRig(1), running(1, 9110*time.Millisecond)
	got := r.round([]sample.Call{waiting(1, "agent", 900), waiting(2, "editor", 895)}, record)
	if got.Ties[0].Caller != nil || len(got.Rows) != 1 || got.Rows[0].Caller != nil || got.Queued != 1 {
		t.Fatalf("%+v", got)
	}
	streaming := waiting(2, "editor", 1895)
	streaming.Phase, record.State = sample.CallStreaming, requests.Decode
	after := r.round([]sample.Call{waiting(1, "agent", 1900), streaming}, record)
	if nameOf(after.Ties[0].Caller) != "editor" || len(after.Rows) != 1 || nameOf(after.Rows[0].Caller) != "agent" || after.Rows[0].Number != got.Rows[0].Number {
		t.Errorf("%+v", after)
	}
}

func TestRequestKeepsItsRowAndGainsItsWait(t *testing.T) {
	r, first := newRig(1), running(1, 9101*time.Millisecond)
	queued := r.round([]sample.Call{waiting(1, "agent", 900), waiting(2, "editor", 400)}, first).Rows[0]
	first.State, first.Ended = requests.Done, 10600*time.Millisecond
	second := running(2, first.Ended)
	got := r.round([]sample.Call{waiting(2, "editor", 1400)}, first, second)
	timed, rough := got.Ties[1].Timed(second)
	if len(got.Rows) != 0 || got.Ties[1].Row != queued.Number || rough || *timed.Waited != time.Second {
		t.Errorf("%+v, %+v", got, timed)
	}
}

func TestCallerThatLeavesTheQueueIsCancelledOnce(t *testing.T) {
	r, record := newRig(1), running(1, 9101*time.Millisecond)
	r.round([]sample.Call{waiting(1, "agent", 900), waiting(2, "editor", 400)}, record)
	r.unstarted = 1
	var ends []requests.State
	for i := range int64(6) {
		for _, row := range r.round([]sample.Call{waiting(1, "agent", 1900+1000*i)}, record).Rows {
			if row.State.Ended() {
				ends = append(ends, row.State)
			}
		}
	}
	if len(ends) != 1 || ends[0] != requests.Cancelled {
		t.Errorf("it ended as %v", ends)
	}
}

func TestCallThatAFreeSlotDoesNotTakeIsQueued(t *testing.T) {
	r := newRig(4)
	if got := r.round([]sample.Call{waiting(1, "editor", 20)}); got.Queued != 0 || got.Running != 1 {
		t.Errorf("one that has just come: %+v", got)
	}
	if got := r.round([]sample.Call{waiting(1, "editor", 1020)}); got.Queued != 1 || got.Running != 0 {
		t.Errorf("a second later: %+v", got)
	}
}

func TestCallThatCameLaterIsNotARequestsCaller(t *testing.T) {
	got := newRig(1).round([]sample.Call{waiting(1, "editor", 400)}, running(1, 5*time.Second))
	if got.Ties[0].Caller != nil || got.Queued != 1 {
		t.Errorf("%+v", got)
	}
}

func TestDownloadIsNoRequest(t *testing.T) {
	download := waiting(1, "ollama", 5000)
	download.Phase = sample.CallStreaming
	if got := newRig(1).round([]sample.Call{download}); len(got.Rows) != 0 || got.Waited != 0 {
		t.Errorf("%+v", got)
	}
}

func TestRequestThatEndsBetweenSocketsAndLogIsOneRow(t *testing.T) {
	r, first := newRig(1), running(1, 9101*time.Millisecond)
	queued := r.round([]sample.Call{waiting(1, "agent", 900), waiting(2, "editor", 400)}, first).Rows[0]
	first.State, first.Ended = requests.Done, 10900*time.Millisecond
	second := requests.Record{Task: 2, State: requests.Done, Began: first.Ended, Ended: 10990 * time.Millisecond}
	if got := r.round([]sample.Call{waiting(2, "editor", 1400)}, first, second); got.Ties[1].Row != queued.Number || len(got.Rows) != 0 {
		t.Errorf("%+v", got)
	}
	for range 5 {
		if got := r.round(nil); len(got.Rows) != 0 {
			t.Errorf("%+v", got)
		}
	}
}

func TestRoundsThatComeLateMakeNoSecondRow(t *testing.T) {
	r := newRig(1)
	queued := r.round([]sample.Call{waiting(1, "editor", 900)}).Rows[0]
	r.now += 30 * time.Second
	got := r.round(nil, requests.Record{Task: 1, State: requests.Done, Began: 20 * time.Second, Ended: 21 * time.Second})
	if got.Ties[0].Row != queued.Number || nameOf(got.Ties[0].Caller) != "editor" || len(got.Rows)+len(r.round(nil).Rows) != 0 {
		t.Errorf("%+v", got)
	}
}

func TestCallThatWasReadLateIsStillTied(t *testing.T) {
	r, record := newRig(1), running(1, 9*time.Second)
	r.round([]sample.Call{waiting(1, "agent", 700)}, record)
	if got := r.round([]sample.Call{waiting(1, "agent", 1700)}, record); nameOf(got.Ties[0].Caller) != "agent" || got.Queued != 0 {
		t.Errorf("%+v", got)
	}
}

func TestLateReadingDoesNotGiveARequestTheCallBeforeIt(t *testing.T) {
	r := newRig(4)
	r.round(nil, requests.Record{Task: 1, State: requests.Done, Began: 9100 * time.Millisecond, Ended: 9900 * time.Millisecond})
	// The sockets were read at 9.5 s, and are told of at 11 s.
	second := running(2, 10*time.Second)
	r.readMs = 1500
	if tie := r.round([]sample.Call{waiting(1, "first", 1910)}, second).Ties[0]; tie.Caller != nil || tie.Arrived != nil {
		t.Errorf("%+v", tie)
	}
	r.readMs = 0
	got := r.round([]sample.Call{waiting(2, "second", 2010)}, second)
	if nameOf(got.Ties[0].Caller) != "second" || len(got.Rows) != 0 {
		t.Errorf("%+v", got)
	}
}
