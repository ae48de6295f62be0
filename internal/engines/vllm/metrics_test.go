package vllm

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestComputedPromptTokensFallOnlyAtARestart(t *testing.T) {
	d := dialect()
	for _, step := range []struct {
		all, hits int
		want      float64
		why       string
	}{
		{1000, 600, 400, "at first"},
		{1000, 900, 400, "once a prompt of 500 is scheduled, with 300 cached"},
		{1500, 900, 600, "at its first token"},
		{50, 0, 50, "after a restart"},
	} {
		page, err := d.Parse(bytes.NewReader(fmt.Appendf(nil, "vllm:prompt_tokens_total %d\nvllm:prefix_cache_hits_total %d\n", step.all, step.hits)))
		if got := *d.Activity("", page).Prompt; err != nil || got != step.want {
			t.Errorf("%s: %g computed, want %g (%v)", step.why, got, step.want, err)
		}
	}
}

// BenchmarkPage turns a page of 2 MB into a reading. A real engine has some 400 buckets.
func BenchmarkPage(b *testing.B) {
	two, err := os.ReadFile("testdata/v1-two-engines.txt")
	if err != nil {
		b.Fatal(err)
	}
	var text bytes.Buffer
	for text.Len() < 2e6 {
		text.Write(two)
		for le := range 800 {
			fmt.Fprintf(&text, "vllm:request_decode_time_seconds_bucket{engine=\"0\",le=\"%d.0\",model_name=\"Qwen/Qwen3-8B\"} 42.0\n", le)
		}
	}
	d := dialect()
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		page, err := d.Parse(bytes.NewReader(text.Bytes()))
		if err != nil || d.Activity("", page).Generated == nil {
			b.Fatal("no reading: ", err)
		}
	}
}

func TestPromptsAreTimedWithoutTheQueue(t *testing.T) {
	d := dialect()
	page, err := d.Parse(strings.NewReader(`vllm:request_prefill_time_seconds_sum{engine="0"} 0.2
vllm:request_prefill_kv_computed_tokens_sum{engine="0"} 2000
vllm:request_queue_time_seconds_bucket{engine="0",le="5.0"} 0
vllm:request_queue_time_seconds_bucket{engine="0",le="10.0"} 1
vllm:request_queue_time_seconds_bucket{engine="0",le="+Inf"} 1
vllm:request_queue_time_seconds_sum{engine="0"} 8
`))
	if err != nil {
		t.Fatal(err)
	}
	got := d.Activity("", page).Timings
	if *got.PromptTokens != 2000 || *got.PromptSeconds != 0.2 || !slices.Equal(got.Queue.Counts, []float64{0, 1, 0}) {
		t.Errorf("got %+v, and a queue of %+v", got, got.Queue)
	}
}
