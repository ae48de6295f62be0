// Package gguf turns a model's tensors into the bytes that a decode step reads
// and the numbers that a token of context needs.
package gguf

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

// Beyond these, sums could overflow.
const (
	maxBytes  = 1 << 50
	maxValues = 1 << 24
)

var errImpossible = errors.New("the model's header holds impossible values")

// guarded makes a failure the shape's Problem. The parser panics on values of an unexpected type.
func guarded(read func() (sample.Shape, error)) (shape sample.Shape) {
	defer func() {
		if recover() != nil {
			shape = sample.Shape{Problem: errImpossible.Error()}
		}
	}()
	shape, err := read()
	if err != nil {
		return sample.Shape{Problem: sample.Clean(err.Error())}
	}
	return shape
}

// unread are the tensors that a step does not read whole: tables of which it looks
// up a row, and the parts of a model that see, hear or draft.
var unread = []string{"token_embd.", "per_layer_token_embd.", "position_embd.", "token_types.", "v.", "a.", "mm.", "mtp."}

// layer is what one block's tensors show of its attention.
type layer struct {
	keyRows, valueRows uint64
	// packed is set where keys have no projection of their own.
	packed, recurrent bool
}

func shapeOf(file *parser.GGUFFile) (sample.Shape, error) {
	arch := file.Architecture()
	// The last blocks may only draft tokens.
	layers := make([]layer, arch.BlockCount-min(arch.BlockCount, uint64(arch.NextNPredictLayers)))
	s := sample.Shape{
		Quant: quant(file), Layers: int64(len(layers)), TrainedContext: int64(min(arch.MaximumContextLength, 1<<40)),
		Experts: int64(arch.ExpertCount), ExpertsUsed: int64(min(arch.ExpertUsedCount, arch.ExpertCount)),
	}
	var embedding int64
	tied, blocks := true, false
	for _, t := range file.TensorInfos {
		bytes := int64(min(t.Bytes(), maxBytes))
		if s.WeightBytes += bytes; s.WeightBytes >= maxBytes {
			return s, errImpossible
		}
		index, part, inBlock := block(t.Name)
		switch {
		case t.Name == "token_embd.weight":
			embedding = bytes
		case slices.ContainsFunc(unread, func(prefix string) bool { return strings.HasPrefix(t.Name, prefix) }):
		case inBlock && index >= len(layers):
		case inBlock && s.ExpertsUsed > 0 && routed(part):
			s.ExpertBytes += bytes
		default:
			s.DenseBytes += bytes
		}
		tied = tied && t.Name != "output.weight"
		if inBlock && index < len(layers) {
			blocks = true
			layers[index].note(part, t.Dimensions)
		}
	}
	if !blocks {
		return s, errors.New("the model has no layers that llmtop knows")
	}
	if tied { // the table then serves as the output layer too
		s.DenseBytes += embedding
	}
	return s, addCache(&s, arch, layers)
}

// block splits "blk.3.attn_k.weight".
func block(name string) (index int, part string, ok bool) {
	rest, ok := strings.CutPrefix(name, "blk.")
	number, part, _ := strings.Cut(rest, ".")
	index, err := strconv.Atoi(number)
	return index, part, ok && err == nil && index >= 0
}

// routed knows experts stacked in one tensor, and those of early files: "ffn_up.7.weight".
func routed(part string) bool {
	kind, rest, _ := strings.Cut(part, ".")
	return strings.HasSuffix(kind, "_exps") && kind != "ffn_norm_exps" ||
		strings.HasPrefix(kind, "ffn_") && rest != "" && rest[0] >= '0' && rest[0] <= '9'
}

func (l *layer) note(part string, dimensions []uint64) {
	switch {
	case part == "attn_k.weight" && len(dimensions) == 2:
		l.keyRows = dimensions[1]
	case part == "attn_v.weight" && len(dimensions) == 2:
		l.valueRows = dimensions[1]
	case part == "attn_qkv.weight" || part == "attn_kv_a_mqa.weight":
		l.packed = true
	case strings.HasPrefix(part, "ssm_"):
		l.recurrent = true
	}
}

// addCache counts what each layer keeps for a token. The projections' own sizes
// hold even where heads differ from layer to layer.
func addCache(s *sample.Shape, arch parser.GGUFArchitecture, layers []layer) error {
	if own := int(arch.AttentionKVFromStartLayerCount); own > 0 { // the later layers reuse these caches
		layers = layers[:min(own, len(layers))]
	}
	for i, l := range layers {
		keys, values := l.keyRows, cmp.Or(l.valueRows, l.keyRows)
		if keys == 0 && l.packed && !l.recurrent {
			heads := arch.AttentionHeadCountKV
			if i < len(arch.AttentionHeadCountKVs) {
				heads = arch.AttentionHeadCountKVs[i]
			}
			heads = min(heads, maxValues)
			keys, values = heads*uint64(arch.AttentionKeyLength), heads*uint64(arch.AttentionValueLength)
			if arch.AttentionKeyLengthMLA > 0 { // one latent vector serves as both
				keys, values = uint64(arch.AttentionKeyValueLORARank)+arch.RoPEDimensionCount, 0
			}
		}
		if max(keys, values) > maxValues {
			return errImpossible
		}
		if windowed(arch, i) {
			s.Window = int64(min(arch.AttentionSlidingWindow, maxValues))
			s.WindowKeyValues, s.WindowValueValues = s.WindowKeyValues+int64(keys), s.WindowValueValues+int64(values)
		} else {
			s.KeyValues, s.ValueValues = s.KeyValues+int64(keys), s.ValueValues+int64(values)
		}
	}
	return nil
}

func windowed(arch parser.GGUFArchitecture, layer int) bool {
	if arch.Architecture == "gptoss" { // Ollama's name for gpt-oss
		return arch.AttentionSlidingWindow > 0 && layer%2 == 0
	}
	return arch.AttentionSlidingWindow > 0 && layer < len(arch.AttentionSlidingWindowLayers) && arch.AttentionSlidingWindowLayers[layer]
}

func quant(file *parser.GGUFFile) string {
	kv, ok := file.Header.MetadataKV.Get("general.file_type")
	if !ok || !kv.ValueType.IsNumeric() {
		return ""
	}
	name, _ := strings.CutPrefix(parser.GGUFFileType(parser.ValueNumeric[uint32](kv)).String(), "MOSTLY_")
	if strings.Contains(name, "(") || name == "Unknown" {
		return ""
	}
	return name
}
