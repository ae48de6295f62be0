package live

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

// batchEnd is a server's word to its client that a share of the prompt is done.
type batchEnd struct {
	at    time.Time
	share float64
}

// longPrompt is what a client learnt of its own prompt.
type longPrompt struct {
	batches []batchEnd
	// tokS is the server's own figure.
	tokS float64
}

// sendLongPrompt asks llama-server to tell of each batch, which builds since 6441 do.
func sendLongPrompt(t testing.TB, server *lab.Server, words int) (p longPrompt) {
	t.Helper()
	body := fmt.Sprintf(`{"prompt":%q,"n_predict":2,"stream":true,"return_progress":true}`, lab.Prompt(words, 5))
	p.batches = []batchEnd{{at: time.Now()}}
	resp, err := server.Do(t.Context(), http.MethodPost, "/completion", []byte(body))
	lab.Check(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		text, isData := strings.CutPrefix(lines.Text(), "data: ")
		if !isData {
			continue
		}
		var piece struct {
			Progress struct{ Total, Processed float64 } `json:"prompt_progress"`
			Timings  struct {
				TokS float64 `json:"prompt_per_second"`
			}
		}
		lab.Check(t, json.Unmarshal([]byte(text), &piece))
		if piece.Progress.Processed > 0 {
			p.batches = append(p.batches, batchEnd{time.Now(), piece.Progress.Processed / piece.Progress.Total})
		}
		p.tokS = piece.Timings.TokS
	}
	lab.Check(t, lines.Err())
	return p
}

// around returns the ends of the batch that was under way at a time.
func (p longPrompt) around(at time.Time) (from, to batchEnd) {
	i, _ := slices.BinarySearchFunc(p.batches, at, func(b batchEnd, at time.Time) int { return b.at.Compare(at) })
	return p.batches[max(0, i-1)], p.batches[min(i, len(p.batches)-1)]
}

// shareAt takes a batch to go at an even pace.
func (p longPrompt) shareAt(at time.Time) float64 {
	from, to := p.around(at)
	if from == to {
		return from.share
	}
	return from.share + (to.share-from.share)*at.Sub(from.at).Seconds()/to.at.Sub(from.at).Seconds()
}

// progressShown calls back with each snapshot's figure for the prompt under way.
func progressShown(w *lab.Watch, each func(at time.Time, share float64)) {
	for _, snapshot := range w.Seen {
		for _, r := range snapshot.Requests {
			if r.State == requests.Prompt && r.PromptProgress != nil {
				each(snapshot.Time, *r.PromptProgress)
			}
		}
	}
}

func TestPromptOfSeveralBatchesHasItsProgressAndTheServersSpeed(t *testing.T) {
	eachSource(t, []evidence{withLog, withMetrics}, func(t *testing.T, r lab.Release, from evidence) {
		if r.IsOllama() {
			t.Skip("Ollama tells its client of no batch")
		}
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Model{Width: 768, Layers: 2}, NoLog: from != withLog, Args: append([]string{"-c", "8192", "-b", "256"}, flagsFor(r, from)...)})
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilState(t, monitor.Idle)
		prompt := sendLongPrompt(t, server, 1000)
		if got := value(settled(t, w).PromptTokens); got != 1001 {
			t.Errorf("prompt_tokens is %d, want 1001", got)
		}
		var speed float64
		for _, snapshot := range w.Seen {
			if got := only(t, snapshot).PromptTokS; got != nil {
				speed = *got
			}
		}
		if !lab.Within(speed, prompt.tokS, 0.1) {
			t.Errorf("the last prompt_tok_s is %.1f, the server says %.1f", speed, prompt.tokS)
		}
		if r == lab.OldestLlama {
			return
		}
		progressShown(w, func(at time.Time, share float64) {
			if from, to := prompt.around(at); share < from.share-0.15 || share > to.share+0.15 {
				t.Errorf("a progress of %.2f in the batch from %.2f to %.2f", share, from.share, to.share)
			}
		})
	})
}

// BenchmarkPromptProgress gives the worst error of a long prompt's progress, in batches of the default size.
func BenchmarkPromptProgress(b *testing.B) {
	for _, r := range []lab.Release{lab.Llama9222, lab.NewestLlama} {
		b.Run(string(r), func(b *testing.B) {
			server := lab.StartLlama(b, lab.Options{Release: r, Model: lab.Model{Width: 768, Layers: 2}, Args: []string{"-c", "8192"}})
			w := lab.NewUser(b).Watch(b, server.URL)
			w.UntilState(b, monitor.Idle)
			prompt := sendLongPrompt(b, server, 7000)
			settled(b, w)
			worst, shown := 0.0, 0
			progressShown(w, func(at time.Time, share float64) {
				truth := prompt.shareAt(at)
				worst, shown = max(worst, share-truth, truth-share), shown+1
				b.Logf("%.2f for %.2f", share, truth)
			})
			if shown == 0 {
				b.Fatal("no progress was shown")
			}
			b.ReportMetric(worst, "worst-error")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func TestEmbeddingsAreBusyWithPromptTokens(t *testing.T) {
	const inputs, words = 12, 50
	eachSource(t, []evidence{withLog, withMetrics}, func(t *testing.T, r lab.Release, from evidence) {
		if r.IsOllama() {
			t.Skip("Ollama embeds only with a model that was made for it")
		}
		pooling := "mean"
		if r == lab.OldestLlama { // which cannot pool with a model that also generates
			pooling = "none"
		}
		args := append([]string{"--embeddings", "--pooling", pooling}, flagsFor(r, from)...)
		server := lab.StartLlama(t, lab.Options{Release: r, NoLog: from != withLog, Args: args})
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilState(t, monitor.Idle)
		for seed := range uint64(inputs) {
			if status, body := server.Post(t, "/embedding", fmt.Sprintf(`{"content":%q}`, lab.Prompt(words, seed))); status != http.StatusOK {
				t.Fatal(body)
			}
		}
		last := settled(t, w)
		checkBusyWithoutGenerating(t, w)
		// The counters of builds up to 9222 leave embeddings out. Each prompt starts with the same token, which can be cached.
		counted := from == withLog || r == lab.NewestLlama
		if got := last.PromptTokens; counted != (got != nil) || counted && !lab.Within(*got, inputs*(words+1), 0.02) {
			t.Errorf("prompt_tokens is %d (known: %v) for %d", value(got), got != nil, inputs*(words+1))
		}
	})
}

func TestRankingIsBusyWithPromptTokens(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"--reranking"}})
	w := lab.NewUser(t).Watch(t, server.URL)
	w.UntilState(t, monitor.Idle)
	status, body := server.Post(t, "/rerank", fmt.Sprintf(`{"query":"aa bb","documents":[%q,%q]}`, lab.Prompt(30, 1), lab.Prompt(40, 2)))
	var reply struct {
		Usage struct {
			Tokens int64 `json:"prompt_tokens"`
		}
	}
	if status != http.StatusOK || json.Unmarshal([]byte(body), &reply) != nil {
		t.Fatal(body)
	}
	if got := value(settled(t, w).PromptTokens); got != reply.Usage.Tokens {
		t.Errorf("prompt_tokens is %d, the server says %d", got, reply.Usage.Tokens)
	}
	checkBusyWithoutGenerating(t, w)
}

func checkBusyWithoutGenerating(t *testing.T, w *lab.Watch) {
	t.Helper()
	busy := false
	for _, snapshot := range w.Seen {
		s := only(t, snapshot)
		busy = busy || s.State == monitor.Busy
		if value(s.GeneratedTokens) != 0 || value(s.DecodeTokS) != 0 {
			t.Fatalf("%d tokens generated, at %v tok/s", value(s.GeneratedTokens), value(s.DecodeTokS))
		}
	}
	if !busy {
		t.Error("it was never shown busy")
	}
}
