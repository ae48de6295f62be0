package llamaswap

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// mostListed is the longest page that llama-swap gives.
const mostListed = 999

// activityList is how far llama-swap's list of finished requests has been read.
type activityList struct {
	// readAt is zero until the first reading, which only finds the newest id.
	readAt time.Time
	newest int64
	// absent is set for a release that has no such list.
	absent bool
}

// activityEntry leaves out the error's text and the metadata, which can quote a request.
type activityEntry struct {
	ID     int64     `json:"id"`
	Ended  time.Time `json:"timestamp"`
	Model  string    `json:"model"`
	Status int       `json:"resp_status_code"`
	Ms     int64     `json:"duration_ms"`
	// A figure that the reply did not tell is zero or -1.
	Tokens struct {
		Input      int64   `json:"input_tokens"`
		Cached     int64   `json:"cache_tokens"`
		Output     int64   `json:"output_tokens"`
		PromptTokS float64 `json:"prompt_per_second"`
		DecodeTokS float64 `json:"tokens_per_second"`
	} `json:"tokens"`
}

// Served implements engines.Lister.
func (w *watcher) Served(ctx context.Context) *sample.Served {
	list := &w.list
	if list.absent {
		return nil
	}
	first := list.readAt.IsZero()
	// The newest known entry is asked for again: if it has gone, llama-swap has begun a new list.
	query := "?limit=" + strconv.Itoa(mostListed) + "&min_id=" + strconv.FormatInt(max(list.newest, 1), 10)
	if first {
		query = "?limit=1"
	}
	page, err := engines.Get[struct {
		Data []activityEntry `json:"data"`
	}](ctx, w.client, "/api/metrics/activity"+query)
	if err != nil {
		list.absent = engines.Absent(err)
		return nil
	}
	now, known, before := time.Now(), list.newest, list.readAt
	list.readAt, list.newest = now, 0
	served := &sample.Served{}
	for _, entry := range slices.Backward(page.Data[:min(len(page.Data), mostListed)]) {
		list.newest = max(list.newest, entry.ID)
		if !first && entry.ID > known {
			served.Requests = append(served.Requests, w.describe(entry, now, before))
		}
	}
	if len(served.Requests) == 0 && !first {
		return nil
	}
	return served
}

// describe dates an entry between two readings, whatever the other machine's clock says.
func (w *watcher) describe(entry activityEntry, now, before time.Time) sample.ServedRequest {
	ago := now.Sub(entry.Ended) - time.Second/2 // its time is cut to the second
	out := sample.ServedRequest{
		Model: text.Clean(entry.Model), Status: entry.Status, Ms: max(entry.Ms, 0),
		AgoMs: min(max(ago, 0), now.Sub(before)).Milliseconds(),
	}
	tokens := entry.Tokens
	if tokens.Input <= 0 && tokens.Output <= 0 {
		return out
	}
	const most = 1 << 40 // so that no sum overflows
	tokens.Cached = min(tokens.Cached, most)
	out.Prompt, out.Generated = new(min(max(tokens.Input, 0), most)), new(min(max(tokens.Output, 0), most))
	if tokens.Cached >= 0 {
		out.Cached = &tokens.Cached
	}
	if tokens.PromptTokS > 0 {
		out.PromptTokS = &tokens.PromptTokS
	}
	if tokens.DecodeTokS > 0 {
		out.DecodeTokS = &tokens.DecodeTokS
	}
	// Where llama-server timed the request, the input is only what it computed.
	if out.PromptTokS != nil && out.Cached != nil && !w.runsVLLM(out.Model) {
		*out.Prompt += tokens.Cached
	}
	return out
}

// runsVLLM tells of the one other backend whose replies have speeds.
func (w *watcher) runsVLLM(model string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.backends[model]
	return b != nil && strings.Contains(b.Command, "vllm")
}
