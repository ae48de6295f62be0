package usual

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

var (
	start = time.Unix(1e9, 0).UTC()
	who   = Subject{ServerID: "box/8080", Model: "m"}
)

// past plays requests to a learner, a minute apart.
type past struct {
	Learner
	server monitor.Server
	now    time.Time
}

func newPast() *past {
	return &past{now: start, server: monitor.Server{ID: who.ServerID, Model: &who.Model, Version: new("b9222")}}
}

// request has a prompt of a second, and a reply of ten.
func (p *past) request(stream int, prompt int64, tokS float64) monitor.Request {
	return monitor.Request{
		ID: fmt.Sprint(p.now, stream), ServerID: who.ServerID, Model: &who.Model, State: requests.Done, Started: p.now,
		TTFTMs: new(1000.0), TotalMs: new(11000.0), PromptTokens: &prompt, GenTokens: new(int64(100)), DecodeTokS: &tokS,
	}
}

func (p *past) show(list ...monitor.Request) {
	p.Add(&monitor.Snapshot{Time: p.now.Add(12 * time.Second), Servers: []monitor.Server{p.server}, Requests: list})
	p.now = p.now.Add(time.Minute)
}

func (p *past) play(streams int, prompt int64, speeds ...float64) {
	for _, tokS := range speeds {
		var list []monitor.Request
		for i := range streams {
			list = append(list, p.request(i, prompt, tokS+float64(i)/1000))
		}
		p.show(list...)
	}
}

func TestUsualSpeedIsTheMedianOfLikeRepliesUnderTheBestSetup(t *testing.T) {
	p := newPast()
	p.play(1, 100, 500, 98, 100, 102, 20)
	p.play(1, 8000, 70, 71, 72)
	p.play(2, 100, 60, 60)
	p.play(1, 30000, 10, 10)
	p.server.Version = new("b11669")
	p.play(1, 100, 62, 62, 62, 62, 62, 62, 62)

	points := p.Points(who, p.now)
	if len(points) != 3 {
		t.Fatalf("%+v", points)
	}
	lastFast := start.Add(3*time.Minute + 11*time.Second)
	first := points[0]
	if first.StreamTokS != 100 || first.Depth != 150 || first.Version != "b9222" || first.Replies != 5 || !first.Until.Equal(lastFast) {
		t.Errorf("shallow: %+v", first)
	}
	if points[1].StreamTokS != 71 || points[1].Depth != 8050 || points[2].Concurrency != 2 || points[2].StreamTokS != 60.001 {
		t.Errorf("%+v", points[1:])
	}
	if old := p.Points(who, p.now.Add(KeepFor)); len(old) != 0 {
		t.Errorf("two weeks later: %+v", old)
	}
}

func TestUnfairRepliesAreNoMeasure(t *testing.T) {
	for name, spoil := range map[string]func(r, other *monitor.Request){
		"beside another's prompt": func(_, other *monitor.Request) {
			other.State, other.TTFTMs, other.GenTokens = requests.Prompt, nil, nil
		},
		"joined halfway": func(r, other *monitor.Request) {
			other.State, other.Started = requests.Decode, r.Started.Add(5*time.Second)
		},
		"failed":       func(r, _ *monitor.Request) { r.State = requests.Failed },
		"a few tokens": func(r, _ *monitor.Request) { r.GenTokens = new(int64(5)) },
		"estimated from one poll": func(r, _ *monitor.Request) {
			r.TotalMs, r.Estimated = new(1500.0), []monitor.Figure{monitor.FigureDecodeTokS}
		},
		"": func(_, _ *monitor.Request) {},
	} {
		p := newPast()
		r, other := p.request(0, 100, 10), p.request(1, 100, 10)
		other.State, other.TotalMs = requests.Queued, nil
		spoil(&r, &other)
		p.show(r, other)
		if learnt, fair := len(p.Groups) > 0, name == ""; learnt != fair {
			t.Errorf("%q: %+v", name, p.Groups)
		}
	}
}

func TestOneBusySlowHourDoesNotOutvoteTheWeek(t *testing.T) {
	p := newPast()
	for range 100 {
		p.now = p.now.Add(time.Hour)
		p.play(1, 100, 100)
	}
	lastFast := p.now.Add(11*time.Second - time.Minute)
	for range 60 {
		p.play(1, 100, 50)
	}
	point := p.Points(who, p.now)[0]
	if point.StreamTokS != 100 || !point.Until.Equal(lastFast) || len(p.Groups[0].Replies) > keptReplies {
		t.Errorf("%+v; the last fast reply ended at %v", point, lastFast)
	}
}

func TestReplyInBothHistoryAndMemoryCountsOnce(t *testing.T) {
	p := newPast()
	p.server.Flags = []string{"-c", "4096", "--port", "40001"}
	p.play(1, 100, 100, 101)
	p.server.Flags = []string{"-c", "4096", "--port", "40002"} // a runner's port is random
	p.play(1, 100, 102)
	var stored Record
	text, err := json.Marshal(p.Record)
	if err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatal(err)
	}
	p.Merge(stored)
	if points := p.Points(who, p.now); len(points) != 1 || points[0].Replies != 3 {
		t.Errorf("%+v", points)
	}
}

func TestReachIsOfTheMachinesOwnCeiling(t *testing.T) {
	// A step reads 1 GB at 50 GB/s, so the ceiling is 50 tok/s.
	model := ceiling.New(&sample.Shape{WeightBytes: 1e9, DenseBytes: 1e9, Layers: 8}, sample.Settings{})
	p := newPast()
	p.server.Trace = &ceiling.Trace{Placement: model.Place(ceiling.Offload{}), Speeds: ceiling.Speeds{RAM: 50}, Yield: 1}
	p.server.CeilingSource = new(sample.FromFlag)
	p.play(1, 100, 45, 45, 45, 45)
	if reached := p.Reached(p.now); len(reached) != 0 {
		t.Errorf("with the user's own figure: %+v", reached)
	}
	p.server.CeilingSource = new(sample.Measured)
	p.play(1, 100, 29, 30, 31)
	p.play(1, 9000, 10)
	p.play(2, 100, 20)
	want := ceiling.Reach{ReadsRAM: true, StepBytes: 1e9, Share: 0.6}
	if reached := p.Reached(p.now); len(reached) != 1 || reached[0] != want {
		t.Errorf("%+v", reached)
	}
}
