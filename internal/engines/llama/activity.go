package llama

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"

	"llmtop/internal/engines"
	"llmtop/internal/engines/promtext"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const (
	maxSlots = 1024
	// Old builds send each slot's prompt. This holds a million tokens of it.
	maxSlotBytes = 8 << 20
)

// Activity reads the counters before the slots, so that no request is both counted and still in a slot.
func (w *watcher) Activity(ctx context.Context, model string) (sample.Activity, error) {
	on := w.endpoints(model)
	var a sample.Activity
	read := func(ctx context.Context, path string, off *bool, parse func(io.Reader, http.Header) error) error {
		if *off {
			return nil
		}
		err := w.client.Read(ctx, http.MethodGet, path+on.query, nil, parse)
		if !engines.Absent(err) {
			return err
		}
		*off = true
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.models != nil {
			w.models[model] = on
		}
		return nil
	}
	first := ctx
	if !on.noSlots {
		first = engines.More(ctx)
	}
	err := read(first, "/metrics", &on.noMetrics, func(r io.Reader, h http.Header) error {
		a.Instance = text.Clean(h.Get("Process-Start-Time-Unix"))
		return readMetrics(r, &a)
	})
	if err != nil {
		return a, err
	}
	err = read(ctx, "/slots", &on.noSlots, func(r io.Reader, _ http.Header) (err error) {
		a.Slots, err = readSlots(r)
		return err
	})
	return a, err
}

// The *_tokens_seconds gauges are left out: they average over the server's
// life, or since anyone's last scrape.
func readMetrics(r io.Reader, a *sample.Activity) error {
	const prefix = "llamacpp:"
	var batches, slotsPerBatch *float64
	err := promtext.Scan(r, func(name []byte) bool { return bytes.HasPrefix(name, []byte(prefix)) }, func(p promtext.Point) {
		v := p.Value
		if v < 0 || v > 1e15 {
			return
		}
		switch p.Name[len(prefix):] {
		case "tokens_predicted_total":
			a.Finished = &sample.Counter{Value: v, Step: step(v)}
		case "tokens_predicted_seconds_total":
			a.FinishedSeconds = &v
		case "prompt_tokens_total":
			a.Prompt = &v
		case "prompt_seconds_total":
			a.PromptSeconds = &v
		case "prompt_tokens_cached_total":
			a.PromptCached = &v
		case "spec_decode_num_draft_tokens_total":
			a.Drafted = &v
		case "spec_decode_num_accepted_tokens_total":
			a.DraftAccepted = &v
		case "requests_processing":
			a.Running = new(int64(v))
		case "requests_deferred":
			a.Queued = new(int64(v))
		case "n_decode_total":
			batches = &v
		case "n_busy_slots_per_decode":
			slotsPerBatch = &v
		}
	})
	// The mean is printed with six digits, so past a million steps, mean × steps is too coarse to use.
	if batches != nil && slotsPerBatch != nil && *batches**slotsPerBatch < 1e6 {
		a.SlotSteps = new(math.Round(*batches * *slotsPerBatch))
	}
	return err
}

// step is the smallest change in v that shows when it is printed with six significant digits, or zero below a million.
func step(v float64) float64 {
	if v < 1e6 {
		return 0
	}
	return math.Pow(10, math.Floor(math.Log10(v))-5)
}

// slot is an entry of /slots. It has no field for the prompt, which old builds send.
type slot struct {
	ID       int64    `json:"id"`
	Task     *int64   `json:"id_task"`
	Context  int64    `json:"n_ctx"`
	Busy     bool     `json:"is_processing"`
	Held     *int64   `json:"n_prompt_tokens"`
	Computed *int64   `json:"n_prompt_tokens_processed"`
	Cached   *int64   `json:"n_prompt_tokens_cache"`
	Next     progress `json:"next_token"`
	Drafts   bool     `json:"speculative"`
	// State stands for Busy in forks of older builds, such as ik_llama.cpp: 0 is idle.
	State json.RawMessage `json:"state"`
	// OldTask stands for Task in llamafile up to 0.9.
	OldTask *int64 `json:"task_id"`
	Params  struct {
		Limit int64 `json:"n_predict"`
	} `json:"params"`
}

type progress struct {
	More    *bool `json:"has_next_token"`
	Decoded int64 `json:"n_decoded"`
	// OldDecoded stands for Decoded in llamafile up to 0.9.
	OldDecoded int64 `json:"num_tokens_predicted"`
}

// UnmarshalJSON takes an object, as up to build 6441, or a list of one, as from 7327.
func (p *progress) UnmarshalJSON(data []byte) error {
	type plain progress
	if data[0] == '[' {
		return json.Unmarshal(data, &[]*plain{(*plain)(p)})
	}
	return json.Unmarshal(data, (*plain)(p))
}

// readSlots decodes one slot at a time, as each can hold a long prompt.
func readSlots(r io.Reader) ([]sample.Slot, error) {
	one := &io.LimitedReader{R: r, N: maxSlotBytes}
	d := json.NewDecoder(one)
	open, err := d.Token()
	if err != nil {
		return nil, err
	}
	if open != json.Delim('[') {
		return nil, &engines.ReplyError{Reason: "/slots is not a list"}
	}
	var slots []sample.Slot
	for d.More() {
		var s slot
		one.N = maxSlotBytes
		err := d.Decode(&s)
		switch {
		case err != nil && one.N == 0:
			return nil, &http.MaxBytesError{Limit: maxSlotBytes}
		case err != nil:
			return nil, err
		case len(slots) == maxSlots:
			return nil, &engines.ReplyError{Reason: "/slots lists more than 1024 slots"}
		}
		slots = append(slots, s.reading())
	}
	_, err = d.Token()
	return slots, err
}

func (s slot) reading() sample.Slot {
	s.Busy = s.Busy || string(s.State) == "1"
	s.Task = cmp.Or(s.Task, s.OldTask)
	out := sample.Slot{ID: s.ID, Busy: s.Busy, Context: s.Context, Held: s.Held, Computed: s.Computed, Cached: s.Cached, Drafts: s.Drafts}
	if s.Task == nil || *s.Task < 0 {
		return out
	}
	out.Task = s.Task
	out.Decoded = max(s.Next.Decoded, s.Next.OldDecoded, 0)
	out.Limit = max(s.Params.Limit, 0)
	// has_next_token turns false with a request's last token, and stays so until the next one's first.
	if s.Next.More != nil {
		more := *s.Next.More
		out.Stale = s.Busy && !more && out.Decoded > 0
		out.Cut = !s.Busy && more
		out.Replied = !s.Busy && !more
	}
	return out
}
