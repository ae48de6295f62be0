package gguf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// safetensorsBits is the size of a number, with its share of its group's scale.
var safetensorsBits = map[string]float64{
	"F32": 32, "U32": 32, "I32": 32, "F16": 16, "BF16": 16, "U8": 8, "I8": 8, "F8_E4M3": 8,
	"INT4": 4.5, "NVFP4": 4.5, "MXFP4": 4.25, "INT8": 8.5, "MXFP8": 8.25,
}

var (
	layerName  = text.Pattern(`(?:^|\.)layers\.(\d{1,4})\.(.+)$`)
	expertName = text.Pattern(`(?:^|\.)(?:experts|switch_mlp)\.(?:(\d{1,4})\.)?`)
	mediaName  = text.Pattern(`vision|visual|audio|multi_modal|^mtp\.`)
)

func isSafetensorsLayer(t sample.Tensor) bool { return layerName().MatchString(t.Name) }

// fromSafetensors gives tensors that are named as on Hugging Face their names in GGUF.
func fromSafetensors(meta metadata, listed []sample.Tensor) (sample.Shape, error) {
	var tensors []tensor
	var experts uint64
	for _, t := range listed {
		bits, known := safetensorsBits[strings.ToUpper(t.Type)]
		if !known {
			return sample.Shape{}, unknownType(t)
		}
		name, count := ggufName(t)
		experts = max(experts, count)
		dimensions := slices.Clone(t.Shape)
		slices.Reverse(dimensions)
		tensors = append(tensors, tensor{name: name, dimensions: dimensions, bytes: sized(t.Shape, bits/8)})
	}
	if experts == 0 {
		return shapeOf(meta, tensors)
	}
	// The list does not say how many experts a token uses. These are the usual numbers.
	used := 2.0
	switch {
	case experts >= 64:
		used = 8
	case experts >= 32:
		used = 4
	}
	architecture := meta.architecture().Architecture
	meta.add(architecture+".expert_count", float64(experts))
	meta.add(architecture+".expert_used_count", used)
	shape, err := shapeOf(meta, tensors)
	shape.Assumed = fmt.Sprintf("a token uses %.0f of its %d experts", used, experts)
	return shape, err
}

// ggufName also gives the least number of experts that the tensor shows.
func ggufName(t sample.Tensor) (name string, experts uint64) {
	layer := layerName().FindStringSubmatch(t.Name)
	switch {
	case mediaName().MatchString(t.Name):
		return "v." + t.Name, 0
	case strings.HasSuffix(t.Name, "embed_tokens.weight"):
		return "token_embd.weight", 0
	case strings.Contains(t.Name, "embed_tokens"):
		return "per_layer_token_embd.weight", 0
	case strings.HasSuffix(t.Name, "lm_head.weight"):
		return "output.weight", 0
	case layer == nil:
		return t.Name, 0
	}
	part := "other.weight"
	expert := expertName().FindStringSubmatch(layer[2])
	switch {
	case expert != nil && expert[1] != "":
		index, _ := strconv.ParseUint(expert[1], 10, 16)
		part, experts = "ffn_exps.weight", index+1
	case expert != nil && len(t.Shape) == 3:
		part, experts = "ffn_exps.weight", t.Shape[0]
	case layer[2] == "self_attn.k_proj.weight":
		part = "attn_k.weight"
	case layer[2] == "self_attn.v_proj.weight":
		part = "attn_v.weight"
	}
	return "blk." + layer[1] + "." + part, experts
}
