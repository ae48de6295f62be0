package llama

import (
	"encoding/json"
	"strings"
	"testing"

	"llmtop/internal/sample"
)

// These series and fields are those of the newest builds.
const (
	newestMetrics = `llamacpp:tokens_predicted_total 1.23457e+06
llamacpp:prompt_tokens_total 300
llamacpp:prompt_tokens_cached_total 900
llamacpp:spec_decode_num_draft_tokens_total 80
llamacpp:spec_decode_num_accepted_tokens_total 60
llamacpp:predicted_tokens_seconds -nan
`
	newestSlots = `[{"id":0,"id_task":7,"n_ctx":4096,"is_processing":true,"n_prompt_tokens":530,"n_prompt_tokens_processed":100,
"n_prompt_tokens_cache":400,"next_token":[{"has_next_token":true,"n_decoded":30}]},{"id":1,"n_ctx":4096,"is_processing":false}]`
)

func TestNewestBuildTellsOfCacheDraftsAndDepth(t *testing.T) {
	var a sample.Activity
	err := readMetrics(strings.NewReader(newestMetrics), &a)
	if err == nil {
		a.Slots, err = readSlots(strings.NewReader(newestSlots))
	}
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"finished":{"value":1234570,"step":10},` +
		`"slots":[{"id":0,"busy":true,"task":7,"decoded":30,"context":4096,"held":530,"computed":100,"cached":400},{"id":1,"context":4096}],` +
		`"prompt":300,"prompt_cached":900,"drafted":80,"draft_accepted":60}`
	if got, _ := json.Marshal(a); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzRepliesGiveAReadingThatCanBeRecorded(f *testing.F) {
	f.Add(newestMetrics, newestSlots)
	f.Add("llamacpp:n_decode_total 9\nllamacpp:n_busy_slots_per_decode NaN\nllamacpp:requests_deferred +Inf\n", `[{"id_task":1,"next_token":{"n_decoded":-1}}]`)
	f.Add("llamacpp:", `[{"id_task":1,"next_token":[null]},null,{"next_token":[]}]`)
	f.Fuzz(func(t *testing.T, metrics, slots string) {
		var a sample.Activity
		_ = readMetrics(strings.NewReader(metrics), &a)
		a.Slots, _ = readSlots(strings.NewReader(slots))
		if _, err := json.Marshal(a); err != nil {
			t.Error(err)
		}
		if a.Queued != nil && *a.Queued < 0 || a.Running != nil && *a.Running < 0 {
			t.Error("a negative count of requests")
		}
		for _, slot := range a.Slots {
			if slot.Decoded < 0 {
				t.Errorf("slot %d has decoded %d tokens", slot.ID, slot.Decoded)
			}
		}
	})
}
