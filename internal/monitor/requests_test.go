package monitor_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// snapshot ends a round, as tick does, and returns all of it.
func (r *serverRig) snapshot() monitor.Snapshot {
	r.send(sample.Sample{Tick: &sample.Tick{}})
	s := r.monitor.Tick(time.Unix(1e9, 0).Add(r.now))
	r.events = append(r.events, s.Events...)
	r.now += time.Second
	return s
}

func TestServerThatIgnoresItsCallerIsBusyAndThenStalled(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Slots: []sample.Slot{{}}})
	r.send(sample.Sample{Callers: &sample.Callers{Calls: []sample.Call{{ID: 1, Phase: sample.CallWaiting, Name: "editor", ArrivedMs: 500, Bytes: 900}}}})
	for second := range 70 {
		want := monitor.Busy
		if second >= 60 {
			want = monitor.Stalled
		}
		if got := r.read(sample.Activity{Quiet: true}); got.State != want || maybe.Value(got.Queued) != 1 {
			t.Fatalf("after %d s it is %s, with a queue of %d", second, got.State, maybe.Value(got.Queued))
		}
	}
}

func TestTimeInTheQueueIsNotTakenForPromptTime(t *testing.T) {
	bounds := []float64{0.1, 1, 5, 10, 20}
	reading := func(n float64) sample.Activity {
		histogram := func(seconds float64) *sample.Histogram {
			return &sample.Histogram{Bounds: bounds, Counts: []float64{0, 0, 0, n, 0, 0}, Sum: n * seconds}
		}
		return sample.Activity{
			Generated: new(n), Running: new(int64(0)), Prompt: new(2000 * n), FirstTokens: &n, FirstTokenSeconds: new(8.2 * n),
			Timings: &sample.Timings{FirstToken: histogram(8.2), Queue: histogram(8), PromptTokens: new(2000 * n), PromptSeconds: new(0.2 * n)},
		}
	}
	r := newServerRig()
	r.read(reading(5))
	got := r.read(reading(6))
	if maybe.Value(got.PromptTokS) != 10_000 {
		t.Errorf("2,000 tokens in 0.2 s are %v tok/s", maybe.Value(got.PromptTokS))
	}
	first, queue := maybe.Value(got.TTFTPercentiles), maybe.Value(got.QueuePercentiles)
	if first.P90 != 8200 || queue.P50 != 8000 || !slices.Contains(got.Estimated, monitor.FigureTTFTPercentiles) {
		t.Errorf("first token %+v, queue %+v, estimated %v", first, queue, got.Estimated)
	}
}

func TestProxysListAndItsConnectionsMakeOneRow(t *testing.T) {
	r := newServerRig()
	r.send(sample.Sample{Served: &sample.Served{}})
	r.send(sample.Sample{Callers: &sample.Callers{Calls: []sample.Call{{ID: 1, Phase: sample.CallWaiting, Name: "agent", ArrivedMs: 500, Bytes: 900}}}})
	inFlight := r.snapshot().Requests
	r.send(sample.Sample{Callers: &sample.Callers{}})
	r.send(sample.Sample{Served: &sample.Served{Requests: []sample.ServedRequest{
		{Model: "m", Status: 200, Ms: 1300, AgoMs: 200, Prompt: new(int64(40)), Generated: new(int64(9))},
		{Model: "m", Status: 500, Ms: 5},
	}}})
	var ended []monitor.Request
	for range 8 {
		ended = append(ended, slices.DeleteFunc(r.snapshot().Requests, func(r monitor.Request) bool { return !r.State.Ended() })...)
	}
	if len(ended) != 2 || ended[1].State != requests.Failed {
		t.Fatalf("%+v", ended)
	}
	if got := ended[0]; got.ID != inFlight[0].ID || got.Caller.Name != "agent" || maybe.Value(got.GenTokens) != 9 || *got.TotalMs != 1300 {
		t.Errorf("%+v", got)
	}
}

func TestModelsThatEvictEachOtherMakeFourEvents(t *testing.T) {
	r := newServerRig()
	r.send(sample.Sample{Found: &sample.Found{Name: "s", Engine: "ollama"}})
	for i := range 7 {
		model := sample.Model{Name: []string{"a", "b"}[i%2], Health: sample.Ready, Expires: time.Unix(2e9, 0)}
		r.send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Several: true, Models: []sample.Model{model}}})
		r.tick()
	}
	events, _ := monitor.Update(nil, r.events)
	var told []string
	for _, e := range events {
		if e.Count == 3 {
			told = append(told, e.Summary)
		}
	}
	if want := []string{"unloaded a: evicted for b", "loaded b", "unloaded b: evicted for a", "loaded a"}; len(events) != 4 || !slices.Equal(told, want) {
		t.Errorf("of %d events, these came three times: %q", len(events), told)
	}
}

func TestRestartsThatChangeTheSameFoldIntoOneEvent(t *testing.T) {
	r := newServerRig()
	for run, context := range []int64{4096, 4096, 4096, 4096, 16384} {
		r.send(sample.Sample{Found: &sample.Found{Name: "s", Instance: fmt.Sprint(run)}})
		r.tick()
		r.send(sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Context: &context}}}})
		r.tick()
	}
	events, _ := monitor.Update(nil, r.events)
	var told []string
	for _, e := range events {
		told = append(told, fmt.Sprint(e.Summary, " ", e.Count))
	}
	if want := []string{"restarted 3", "restarted: context 4k → 16k 0"}; !slices.Equal(told, want) {
		t.Errorf("%q", told)
	}
}

func TestReplyThatIsNotStreamedDecodesOnceTheServerCountsTokens(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Generated: new(0.0), Running: new(int64(0))})
	r.send(sample.Sample{Callers: &sample.Callers{Calls: []sample.Call{{ID: 1, Phase: sample.CallWaiting, Name: "agent", ArrivedMs: 500, Bytes: 900}}}})
	var states []requests.State
	for _, tokens := range []float64{0, 0, 20, 20, 50} {
		r.send(sample.Sample{Activity: &sample.Activity{Generated: &tokens, Running: new(int64(1))}})
		for _, row := range r.snapshot().Requests {
			states = append(states, row.State)
		}
	}
	if got := fmt.Sprint(states); got != "[prompt prompt decode decode decode]" {
		t.Error(got)
	}
}

// Ollama 0.40.4 logged these lines for a caller that left a reply which was not streamed.
func TestOllamasErrorForACallerThatLeftIsNoSecondRow(t *testing.T) {
	r := newServerRig()
	r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{{Kind: sample.LogBegan, Task: 988}}}})
	r.snapshot()
	r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{
		{Kind: sample.LogAnswered, Status: 500, Ms: 1003}, {Kind: sample.LogCancelled, Task: 988}, {Kind: sample.LogReleased, Task: 988, Tokens: 662},
	}}})
	if rows := slices.Concat(r.snapshot().Requests, r.snapshot().Requests); len(rows) != 1 || rows[0].State != requests.Cancelled {
		t.Errorf("%+v", rows)
	}
}

func TestShortTurnGoesByTheCallerOfItsConversation(t *testing.T) {
	r := newServerRig()
	turn := func(task, cached, computed int64) monitor.Request {
		r.send(sample.Sample{Log: &sample.Log{Facts: []sample.LogFact{
			{Kind: sample.LogBegan, Task: task, AgoMs: 300},
			{Kind: sample.LogPromptTimed, Task: task, Tokens: computed, Ms: 100},
			{Kind: sample.LogDecodeTimed, Task: task, Tokens: 1, Ms: 200},
			{Kind: sample.LogReleased, Task: task, Tokens: cached + computed},
		}}})
		return r.snapshot().Requests[0]
	}
	r.snapshot()
	r.send(sample.Sample{Callers: &sample.Callers{Calls: []sample.Call{{ID: 1, Phase: sample.CallAnswered, Name: "agent", ArrivedMs: 305, Bytes: 9000}}}})
	turn(1, 0, 2000)
	if next := turn(5, 2000, 50); maybe.Value(next.Caller).Name != "agent" || !slices.Contains(next.Estimated, monitor.FigureCaller) {
		t.Errorf("its next turn: %+v", next)
	}
	if other := turn(9, 1500, 900); other.Caller != nil {
		t.Errorf("one that shares only a system prompt: %+v", other)
	}
}
