package replay

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// logged records a server whose log tells of requests: each has 100 prompt tokens,
// 30 of them cached, and 20 of reply. lengths gives each one's seconds by its start.
func logged(t *testing.T, until int, lengths map[int]int) *Recording {
	dir := t.TempDir()
	store := history.OpenStore(dir, history.DefaultLimits, nil)
	facts := map[int][]sample.LogFact{}
	for start, length := range lengths {
		task, ms := int64(start), float64(length)*500
		facts[start] = append(facts[start],
			sample.LogFact{Kind: sample.LogBegan, Task: task},
			sample.LogFact{Kind: sample.LogPrompt, Task: task, Tokens: 100, Limit: 4096},
			sample.LogFact{Kind: sample.LogCached, Task: task, Tokens: 30})
		facts[start+length] = append(facts[start+length],
			sample.LogFact{Kind: sample.LogPromptTimed, Task: task, Tokens: 70, Ms: ms},
			sample.LogFact{Kind: sample.LogDecodeTimed, Task: task, Tokens: 20, Ms: ms},
			sample.LogFact{Kind: sample.LogReleased, Task: task, Tokens: 119})
		for second := start + 30; second < start+length; second += 30 {
			facts[second] = append(facts[second], sample.LogFact{Kind: sample.LogProgress, Task: task, Tokens: 1, Ms: float64(second-start) * 1000, Share: 0.31})
		}
	}
	for second := 0; second <= until; second++ {
		add := func(server string, s sample.Sample) {
			s.Host, s.Server, s.Time, s.Mono = "box", server, at(second), time.Duration(second)*time.Second
			store.Add(s)
		}
		if second == 0 {
			add("", sample.Sample{Start: &sample.Start{Interval: time.Second}})
			add("8080", sample.Sample{Found: &sample.Found{Name: "server", Instance: "1"}})
			add("8080", sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{{Name: "m", Health: sample.Ready, Metered: true}}}})
		}
		if facts[second] != nil {
			add("8080", sample.Sample{Log: &sample.Log{Facts: facts[second]}})
		}
		add("", sample.Sample{Tick: &sample.Tick{}})
	}
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	r, err := OpenStore(dir)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func totalOf(ctx context.Context, r *Recording, since, until time.Time) usage.Line {
	sum := usage.Sum{By: usage.ByServer}
	for l := range r.Ledgers(ctx, since) {
		sum.Add(l, usage.Filter{Since: since})
	}
	return sum.Lines(since, until, nil)[0]
}

func TestARequestThatSpansTwoFilesIsOneWholeRow(t *testing.T) {
	r := logged(t, 3800, map[int]int{10: 2, 3300: 400, 3750: 2})
	for _, when := range []string{"at first", "from the cache"} {
		got := totalOf(t.Context(), r, epoch, at(3800))
		whole := *got.Requests == 3 && *got.PromptTokens == 300 && *got.CachedTokens == 90 && *got.GenTokens == 60
		if !whole || *got.BusySeconds != 404 || got.RecordedShare != 1 || len(r.files) != 2 {
			t.Errorf("%s: %d requests, %d, %d and %d tokens, busy %v s, recorded %v, in %d files", when,
				*got.Requests, *got.PromptTokens, *got.CachedTokens, *got.GenTokens, *got.BusySeconds, got.RecordedShare, len(r.files))
		}
	}
}

func TestCountersLoseNothingBetweenFiles(t *testing.T) {
	r, _ := open(t, watched{from: 0, to: 3800, spike: 3600})
	if got := totalOf(t.Context(), r, epoch, at(3800)); *got.GenTokens != 3800*10+490 || got.Requests != nil {
		t.Errorf("%d tokens, of %v requests", *got.GenTokens, got.Requests)
	}
}

func TestDamageIsToldAndCountsAsNotRecorded(t *testing.T) {
	r := logged(t, 100, map[int]int{10: 2, 90: 2})
	if err := os.Truncate(r.files[0].Path, r.files[0].Size*2/3); err != nil {
		t.Fatal(err)
	}
	got := totalOf(t.Context(), r, epoch, at(100))
	if *got.Requests != 1 || got.RecordedShare > 0.8 || !strings.Contains(r.Lost(), "is damaged") {
		t.Errorf("%d requests, recorded %v, and the warning is %q", *got.Requests, got.RecordedShare, r.Lost())
	}
}

func TestTheScreensDayBeginsAtMidnightThere(t *testing.T) {
	r := logged(t, 3800, map[int]int{10: 2, 3500: 2, 3750: 2})
	// Here, midnight is half an hour into the recording.
	day := r.Summary(t.Context(), at(3800).In(time.FixedZone("", -1800)), Boot{}).Pack("box", "far", 0).Unpack().Day
	if len(day.Today) != 1 || *day.Today[0].Group != "far/8080" || *day.Today[0].GenTokens != 40 || !day.Until.Equal(at(3800)) {
		t.Errorf("got %+v", day)
	}
	if len(day.Requests) != 2 || !day.Requests[1].Started.Equal(at(3750)) || !strings.HasPrefix(day.Requests[0].ID, "far/8080#") {
		t.Errorf("the requests are %+v", day.Requests)
	}
}

func TestASeekBringsTheRequestsBeforeIt(t *testing.T) {
	p := NewPlayer(logged(t, 100, map[int]int{10: 2, 20: 2, 90: 2}))
	p.Seek(at(50))
	ctx, cancel := context.WithCancel(t.Context())
	var before Summary
	p.Run(ctx, func(s Summary) { before = s }, func(monitor.Snapshot) { cancel() })
	if len(before.Requests) != 2 || len(before.Today) != 1 || *before.Today[0].Requests != 2 {
		t.Errorf("got %+v", before.Day)
	}
}
