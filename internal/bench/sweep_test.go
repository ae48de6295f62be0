package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/test/lab"
)

func TestGridKeepsToItsConcurrencyAndLengths(t *testing.T) {
	server := &scripted{}
	var three sync.WaitGroup
	three.Add(3)
	var gate sync.Mutex
	waiting := 0
	server.reply = func(s stream) {
		if s.MaxTokens == 10 { // the first three wait for each other
			gate.Lock()
			if waiting++; waiting <= 3 {
				three.Done()
			}
			gate.Unlock()
			three.Wait()
		}
		server.closing()
		s.whole()
	}
	run := sweep(t, Plan{Concurrency: []int64{3}, PromptTokens: []int64{100, 3000}, GenTokens: 10, Repeat: 5}, serve(t, server))
	if run.Status != record.Done || len(run.Steps) != 2 || server.most != 3 {
		t.Fatalf("%d in flight at most; %s", server.most, lab.JSON(run.Outline()))
	}
	leads := map[string]bool{}
	for i, a := range server.requests(10) {
		want := []int64{100, 3000}[i/15]
		if got := a.tokens(); distance(got, want)*50 > want || !a.IgnoreEOS {
			t.Errorf("a prompt of %d tokens for %d, forced: %v", got, want, a.IgnoreEOS)
		}
		leads[a.Messages[0].Content[:2]] = true
	}
	if len(leads) != 30 {
		t.Errorf("30 prompts began in %d ways", len(leads))
	}
	if sum := run.Steps[1].Summary; sum.Requests != 15 || *sum.GenTokens != 150 || sum.Cut != 15 {
		t.Errorf("summary %s", lab.JSON(sum))
	}
	for _, code := range []string{"no_timings", "no_context", "no_cached_tokens", "no_memory"} {
		if !noted(run.Limitations, code) {
			t.Errorf("no %s in %s", code, lab.JSON(run.Limitations))
		}
	}
}

func TestFailuresAreResults(t *testing.T) {
	for want, reply := range map[string]func(stream){
		"HTTP 500: no room for ***": func(s stream) {
			s.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(s, `{"error":{"message":"no room\u001b[2J for hunter2-key"}}`)
		},
		"error in the stream: it broke": func(s stream) { s.token(); s.event(`{"error": {"message": "it broke"}}`) },
		"error in the stream: old":      func(s stream) { fmt.Fprint(s, "error: {\"message\":\"old\"}\n\n") },
		"ended before the reply":        func(s stream) { s.token(); s.token() },
		"the stream ended":              func(s stream) { s.token(); panic(http.ErrAbortHandler) },
		"closed the connection":         func(stream) { panic(http.ErrAbortHandler) },
		"broken JSON":                   func(s stream) { s.event(`{"choices":[`) },
		"gave the request up":           func(s stream) { s.event(`{"choices":[{"finish_reason":"abort"}]}`) },
		"ran far past": func(s stream) {
			for s.ctx.Err() == nil {
				s.token()
			}
		},
		"stalled: no token for 1s": func(s stream) { s.token(); <-s.ctx.Done() },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			plan := Plan{Concurrency: []int64{2}, Repeat: 1}
			if strings.HasPrefix(want, "stalled") {
				plan.Timeout = time.Second
			}
			run := sweep(t, plan, serve(t, &scripted{reply: reply}))
			step := run.Steps[0]
			if run.Status != record.Failed || step.Summary.Failed != 2 || !strings.Contains(*step.Requests[0].Error, want) ||
				step.Summary.TTFTMs.Mean != nil || step.Summary.ThroughputTokS != nil || step.Requests[0].DecodeTokS != nil {
				t.Errorf("got %s", lab.JSON(run))
			}
		})
	}
}

func TestTokensComeFromUsageAndThinkingComesFirst(t *testing.T) {
	server := &scripted{reply: func(s stream) {
		s.event(`{"choices":[{"delta":{"role":"assistant","content":""}}],"usage":null,"error":null}`)
		s.event(`{"choices":[{"delta":{"content":null,"reasoning_content":"\"error\": hm"}}]}`)
		time.Sleep(time.Millisecond)
		s.event(`{"choices":[{"delta":{"reasoning":"error"}}]}`)
		s.event(`{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":128,"completion_tokens":9,"prompt_tokens_details":{"cached_tokens":64}}}`)
	}}
	step := sweep(t, Plan{Repeat: 1}, serve(t, server)).Steps[0]
	if r := step.Requests[0]; r.Error != nil || *r.GenTokens != 9 || *r.CachedTokens != 64 || r.TTFTMs == nil ||
		!noted(step.Notes, "cached_tokens") || !noted(step.Notes, "short_replies") {
		t.Errorf("got %s", lab.JSON(step))
	}
}

func TestStrictServerIsAskedPlainly(t *testing.T) {
	run := sweep(t, Plan{Repeat: 1}, serve(t, &scripted{reply: func(s stream) {
		if s.IgnoreEOS {
			http.Error(s, `{"error":"unknown field"}`, http.StatusBadRequest)
		} else {
			s.whole()
		}
	}}))
	if run.Status != record.Done || !noted(run.Limitations, "plain_api") {
		t.Errorf("got %s", lab.JSON(run))
	}
}

func TestWhatDoesNotFitIsSkipped(t *testing.T) {
	plan := Plan{Concurrency: []int64{1, 4}, PromptTokens: []int64{400, 2000}, GenTokens: 100, Repeat: 1}
	exclusive := plan
	exclusive.Exclusive = true
	for _, c := range []struct {
		models string
		plan   Plan
		want   string
	}{
		{`[{"id":"m","meta":{"n_ctx":2048}}]`, plan, "rsss"},
		{`[{"id":"m","meta":{"n_ctx":2048}}]`, exclusive, "rrss"},
		{`[{"id":"m","max_model_len":2048}]`, plan, "rrss"},
		{`[{"id":"m"}]`, plan, "rrss"},
	} {
		run := sweep(t, c.plan, serve(t, &scripted{models: c.models, reply: func(s stream) {
			if s.tokens()+s.MaxTokens > 2048 {
				http.Error(s, `{"message":"This model's maximum context length is 2048 tokens."}`, http.StatusBadRequest)
			} else {
				s.whole()
			}
		}}))
		var got []byte
		for _, step := range run.Steps {
			got = append(got, map[bool]byte{true: 's', false: 'r'}[step.Skipped != nil && len(step.Requests) == 0])
		}
		if string(got) != c.want || run.Status != record.Done {
			t.Errorf("%s: steps run and skipped are %s, want %s; %s", c.models, got, c.want, run.Status)
		}
	}
}

func TestDepthGrowsToTheContext(t *testing.T) {
	run := sweep(t, Plan{Preset: "depth", GenTokens: 8, Repeat: 1}, serve(t, &scripted{models: `[{"id":"m","max_model_len":2048}]`, reply: stream.whole}))
	var lengths []int64
	for _, step := range run.Steps {
		lengths = append(lengths, *step.PromptTokens)
	}
	if got := joinCounts(lengths); got != "128, 256, 512, 1024, 1984" {
		t.Errorf("prompts of %s", got)
	}
}

func TestModelsAreAskedAlikeAndRanked(t *testing.T) {
	server := &scripted{models: `[{"id":"a"},{"id":"text-embedding"},{"id":"broken"},{"id":"b"}]`}
	server.reply = func(s stream) {
		if s.Model == "broken" {
			s.WriteHeader(http.StatusInternalServerError)
			return
		}
		s.paced()
	}
	run := sweep(t, Plan{Preset: "models", GenTokens: 40}, serve(t, server))
	if len(run.Ranking) != 3 || run.Ranking[2].Model != "broken" || run.Ranking[2].Rank != nil || !noted(run.Limitations, "quality_not_measured") {
		t.Errorf("ranking %s, limitations %s", lab.JSON(run.Ranking), lab.JSON(run.Limitations))
	}
	got := server.requests(40)
	for _, a := range got {
		if *a.Temperature != 0 || a.Seed != 42 || a.IgnoreEOS {
			t.Errorf("asked %+v", a)
		}
	}
	if reply := run.Steps[1].Requests[0].Reply; len(got) != 30 || reply != strings.Repeat("word ", 24) {
		t.Errorf("%d requests, reply %q", len(got), reply)
	}
}

func TestCancelFreesTheServerAndKeepsFinishedSteps(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	runs := store.At(t.TempDir())
	freed := make(chan struct{})
	server := &scripted{reply: func(s stream) {
		if s.MaxTokens != 5 || s.tokens() < 150 {
			s.whole()
			return
		}
		if saved, err := runs.Open("last"); err != nil || saved.Status != record.Running || len(saved.Steps) != 1 {
			t.Errorf("on disk during the second step: %v, %s", err, lab.JSON(saved))
		}
		cancel()
		<-s.ctx.Done()
		close(freed)
	}}
	var marks []bool
	target := serve(t, server)
	target.Mark = func(running bool) { marks = append(marks, running) }
	fraction := 0.0
	run, err := Run(ctx, Plan{PromptTokens: []int64{100, 200}, GenTokens: 5}, []Target{target}, runs, func(p Progress) {
		if p.Fraction < fraction {
			t.Errorf("progress fell from %v to %v", fraction, p.Fraction)
		}
		fraction = p.Fraction
	})
	<-freed
	saved, _ := runs.Open(run.ID)
	if err != nil || run.Status != record.Cancelled || len(run.Steps) != 1 || lab.JSON(saved.Steps) != lab.JSON(run.Steps) || lab.JSON(marks) != "[true,false]" {
		t.Errorf("%v, marks %v, %s", err, marks, lab.JSON(run))
	}
}

func TestRunThatCannotBeSavedIsStillReturned(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	run, err := Run(t.Context(), Plan{Repeat: 1}, []Target{serve(t, &scripted{reply: stream.whole})}, store.At(file), nil)
	if err == nil || !strings.Contains(err.Error(), "cannot save") || len(run.Steps) != 1 || run.ID == "" {
		t.Errorf("%v, %s", err, lab.JSON(run))
	}
}

func TestBadPlansAreRefusedBeforeAnyLoad(t *testing.T) {
	server := &scripted{reply: stream.whole}
	target := serve(t, server)
	many := make([]int64, 17)
	for i := range many {
		many[i] = int64(i + 1)
	}
	for want, plan := range map[string]Plan{
		"no preset":                       {Preset: "fast"},
		"sets --concurrency":              {Preset: "depth", Concurrency: []int64{2}},
		"limit is 1 to 1024":              {Concurrency: []int64{1025}},
		"--gen-tokens -1":                 {GenTokens: -1},
		"289 steps":                       {Concurrency: many, PromptTokens: many},
		"1024000 requests":                {Concurrency: []int64{1024}, Repeat: 1000},
		"--timeout":                       {Timeout: -1},
		`no model "x" here`:               {Models: []string{"m", "x"}},
		"cannot be told a context length": {Context: 4096},
	} {
		_, err := Run(t.Context(), plan, []Target{target}, store.At(t.TempDir()), nil)
		if _, refused := errors.AsType[*UsageError](err); !refused || !strings.Contains(err.Error(), want) || len(server.got) > 0 {
			t.Errorf("%s: got %v after %d requests", want, err, len(server.got))
		}
	}
}

func TestParseCounts(t *testing.T) {
	if got, err := ParseCounts(" 1, 2 2,8K,"); err != nil || joinCounts(got) != "1, 2, 8192" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"0", "-1", "1.5", "x", "1;2", "99999999999999999999"} {
		if got, err := ParseCounts(bad); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}

func TestARunThatSkippedEveryStepFails(t *testing.T) {
	run := sweep(t, Plan{PromptTokens: []int64{8192}}, serve(t, &scripted{models: `[{"id":"m","max_model_len":2048}]`, reply: stream.whole}))
	if run.Status != record.Failed || run.Steps[0].Skipped == nil || !strings.Contains(*run.Error, "larger context") {
		t.Errorf("got %s", lab.JSON(run))
	}
}

func TestAServerThatGoesAwayIsSaidToHaveDied(t *testing.T) {
	var gone atomic.Bool
	script := &scripted{reply: func(s stream) {
		if gone.Store(s.MaxTokens == 9); gone.Load() {
			panic(http.ErrAbortHandler)
		}
		s.whole()
	}}
	run := sweep(t, Plan{GenTokens: 9, Repeat: 1}, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gone.Load() {
			panic(http.ErrAbortHandler)
		}
		script.ServeHTTP(w, r)
	})))
	if got := *run.Error; !strings.HasPrefix(got, "m: the server died") || !strings.HasSuffix(got, "(during 1 user, 128 + 9 tokens)") {
		t.Errorf("got %q", got)
	}
}

func TestDepthSaysWhyItStopsShortOfASharedContext(t *testing.T) {
	for exclusive, want := range map[bool]bool{false: true, true: false} {
		plan := Plan{Preset: "depth", GenTokens: 8, Repeat: 1, Exclusive: exclusive}
		if run := sweep(t, plan, serve(t, &scripted{models: `[{"id":"m","meta":{"n_ctx":256}}]`, reply: stream.whole})); noted(run.Limitations, "room_left") != want {
			t.Errorf("exclusive %v: %s", exclusive, lab.JSON(run.Limitations))
		}
	}
}

func TestDepthKeepsToTheLimitWhateverContextIsClaimed(t *testing.T) {
	for _, context := range []int64{10_000_000, math.MaxInt64} {
		if got := deepest(context, 128); got != 1024*1024 {
			t.Errorf("a context of %d gives prompts of %d", context, got)
		}
	}
}
