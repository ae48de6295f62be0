package bench

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"llmtop/internal/bench/dataset"
	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/test/lab"
)

func TestUsersNeverHaveMoreInFlightAndNoPromptComesTwice(t *testing.T) {
	server := &scripted{}
	server.reply = func(s stream) {
		s.token()
		time.Sleep(2 * time.Millisecond)
		server.closing()
		s.end(s.MaxTokens)
	}
	run := sweep(t, Plan{GenTokens: 7, Load: Load{Users: 3, Requests: 40}}, serve(t, server))
	var prompts []string
	var tokens int64
	for _, a := range server.requests(7) {
		prompts, tokens = append(prompts, a.Messages[0].Content), tokens+a.tokens()
		if a.IgnoreEOS {
			t.Error("a reply was forced to its cap")
		}
	}
	slices.Sort(prompts)
	if sum := run.Steps[0].Summary; len(slices.Compact(prompts)) != 40 || server.most > 3 || sum.Cut != 40 || *sum.GenTokens != 280 || *sum.PromptTokens != tokens {
		t.Errorf("%d prompts, %d at once, %s", len(prompts), server.most, lab.JSON(sum))
	}
}

func TestArrivalsArePoissonAndTimedFromWhenTheyWereDue(t *testing.T) {
	const count = MaxConcurrency + 500
	var mu sync.Mutex
	var sent []*record.Request
	held := make(chan struct{})
	r := loadRun{Load: Load{Rate: 10_000, Requests: count}, next: func() engines.Request { return engines.Request{} }}
	// Every seat is held until all are due, so the last 500 are sent late.
	r.send = func(_ context.Context, j job) outcome {
		request := new(backdated(record.Request{Started: time.Now(), TTFTMs: new(1.0)}, j.late))
		mu.Lock()
		if sent = append(sent, request); len(sent) == MaxConcurrency {
			time.AfterFunc(400*time.Millisecond, func() { close(held) })
		}
		mu.Unlock()
		<-held
		return outcome{}
	}
	r.drive(t.Context(), nil)
	if len(sent) != count || slices.ContainsFunc(sent[MaxConcurrency:], func(r *record.Request) bool { return *r.TTFTMs < 300 }) {
		t.Fatalf("%d were sent, or a late one lost its wait", len(sent))
	}
	// A Poisson count's variance is its mean: here 10 in each millisecond.
	var sum, squares float64
	counts, dues := map[int64]float64{}, Load{Rate: 10_000}.schedule()
	for range 100_000 {
		counts[dues().Milliseconds()]++
	}
	for ms := range int64(9000) {
		sum, squares = sum+counts[ms], squares+counts[ms]*counts[ms]
	}
	if mean := sum / 9000; math.Abs(mean-10) > 0.2 || math.Abs(squares/9000-mean*mean-10) > 0.7 {
		t.Errorf("mean %g, variance %g", mean, squares/9000-mean*mean)
	}
}

func TestALoadGivesUpOnAServerThatOnlyFails(t *testing.T) {
	server := &scripted{reply: func(s stream) { http.Error(s, "no", http.StatusInternalServerError) }}
	run := sweep(t, Plan{Load: Load{Users: 50, Duration: time.Hour}}, serve(t, server))
	if run.Status != record.Failed || !noted(run.Limitations, "ended_early") {
		t.Errorf("%s: %s", run.Status, lab.JSON(run.Limitations))
	}
}

func TestEveryEntryOfADatasetIsAccountedFor(t *testing.T) {
	// The long words are few, so only the server's measure shows that there are too many tokens.
	file := strings.Repeat(`{"prompt": "a private question"}`+"\n", 5) + `{"prompt": ""}` + `{"prompt": "` + strings.Repeat("word ", 200) + `"}` +
		`{"prompt": "` + strings.Repeat("abcdefghijklmnopqrstuvwx ", 30) + `"}`
	sample, err := dataset.Read(strings.NewReader(file), "a.jsonl", 1, 60)
	if err != nil {
		t.Fatal(err)
	}
	server := &scripted{reply: stream.whole}
	run := sweep(t, Plan{GenTokens: 7, Load: Load{Users: 1, Requests: 12, MaxPromptTokens: 60, Dataset: &sample}}, serve(t, server))
	want := `[{"reason":"empty, or with no turn of the user's","entries":1},{"reason":"over --max-prompt-tokens 60","entries":2}]`
	if d := run.Dataset; d.Entries != 8 || d.Used != 5 || lab.JSON(d.LeftOut) != want || strings.Contains(lab.JSON(run), "private") {
		t.Errorf("%s", lab.JSON(run))
	}
	if got := server.requests(7); len(got) != 12 || got[0].Messages[0].Content != "a private question" {
		t.Errorf("sent %s", lab.JSON(got))
	}
}

func TestObjectivesHoldTheWorstStep(t *testing.T) {
	run := record.Run{Setups: []record.Setup{{}}}
	for _, f := range [][3]float64{{100, 30, 5}, {2000, 19.9, 9}} {
		run.Steps = append(run.Steps, record.Step{Summary: record.Summary{TTFTMs: record.Stats{P90: &f[0]}, DecodeTokS: record.Stats{P50: &f[1]}, ThroughputTokS: &f[2]}})
	}
	run.Objectives = judge(run, "TTFT_p90=2s, decode_p50=20,total_mean=1m,throughput=5")
	if missed := run.Missed(); len(missed) != 2 || *missed[0].Value != 19.9 || missed[1].Name != "total_mean" || missed[1].Value != nil {
		t.Errorf("%s", lab.JSON(run.Objectives))
	}
}

func TestBadLoadPlansAreRefused(t *testing.T) {
	for want, plan := range map[string]Plan{
		"not both":          {Load: Load{Users: 1, Rate: 1}},
		"--rate NaN":        {Load: Load{Rate: math.NaN()}},
		"--users 2000":      {Load: Load{Users: 2000}},
		"at most":           {Load: Load{Rate: 1000, Duration: time.Hour}},
		"no room":           {Load: Load{MaxContext: 100}},
		"--preset load":     {Preset: "quick", Load: Load{Users: 1}},
		`no "ttft_p95"`:     {SLO: "ttft_p95=1s"},
		"with its unit":     {SLO: "ttft_p90=2"},
		"decode_p50 needs":  {SLO: "decode_p50=nan"},
		"sets --concurrenc": {Preset: "load", Concurrency: []int64{1}},
	} {
		if err, ok := errors.AsType[*UsageError](plan.Validate()); !ok || !strings.Contains(err.Reason, want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestAPromptThatAServerRepeatsIsNotSaved(t *testing.T) {
	sample, err := dataset.Read(strings.NewReader("my diagnosis is confidential, so keep it\nmy salary\n"), "a.txt", 1, 0)
	if err != nil {
		t.Fatal(err)
	}
	plan := Plan{GenTokens: 7, Load: Load{Users: 1, Requests: 2, Dataset: &sample}}
	run := sweep(t, plan, serve(t, &scripted{reply: func(s stream) {
		if s.MaxTokens == 7 {
			http.Error(s, lab.JSON(map[string]string{"error": "cannot take " + s.Messages[0].Content}), http.StatusBadRequest)
		} else {
			s.whole()
		}
	}}))
	for _, r := range run.Steps[0].Requests {
		if *r.Error != "HTTP 400: cannot take [a prompt, removed]" {
			t.Errorf("kept %q", *r.Error)
		}
	}
	got := plan.WithoutDataset([]string{"request 1: 'osis is confidential, so...'", "request 2: my salary", "out of memory"})
	if want := []string{"request 1: '[a prompt, removed]", "request 2: [a prompt, removed]", "out of memory"}; !slices.Equal(got, want) {
		t.Errorf("a log became %q", got)
	}
}
