package gguf

import (
	"encoding/json"
	"testing"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

func FuzzFromList(f *testing.F) {
	f.Add(`{"general.architecture":"gemma3","gemma3.block_count":2,"gemma3.attention.sliding_window":8,"gemma3.expert_count":4,"gemma3.expert_used_count":2}`,
		`[{"name":"blk.0.attn_k.weight","type":"F16","shape":[4,4]},{"name":"blk.1.ffn_up_exps.weight","type":"Q8_0","shape":[32,4,4]}]`)
	f.Fuzz(func(t *testing.T, info, list string) {
		var metadata map[string]json.RawMessage
		var tensors []sample.Tensor
		if json.Unmarshal([]byte(info), &metadata) != nil || json.Unmarshal([]byte(list), &tensors) != nil {
			return
		}
		s := FromList(metadata, tensors)
		if min(s.WeightBytes, s.DenseBytes, s.ExpertBytes, s.KeyValues, s.ValueValues, s.WindowKeyValues, s.Window, s.Layers) < 0 || s.Problem != text.Clean(s.Problem) {
			t.Errorf("%+v", s)
		}
	})
}
