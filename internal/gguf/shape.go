// Package gguf turns a model's tensors into its shape: the bytes of each layer,
// and the numbers that it keeps for a context.
package gguf

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Beyond these, sums could overflow.
const (
	maxBytes  = 1 << 50
	maxValues = 1 << 24
)

// No real model comes near these, which keep a shape small enough to record.
const (
	maxLayers = 1 << 10
	maxParts  = 128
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
		return sample.Shape{Problem: text.Clean(err.Error())}
	}
	return shape
}

var (
	// inputTables are those of which a step looks up one row.
	inputTables = []string{"token_embd.", "per_layer_token_embd.", "position_embd.", "token_types."}
	// mediaParts see or hear.
	mediaParts = []string{"v.", "a.", "mm.", "mtp."}
)

// block is one layer's tensors, by their names within it.
type block map[string]tensor

func shapeOf(meta metadata, tensors []tensor) (sample.Shape, error) {
	arch := meta.architecture()
	if arch.BlockCount > maxLayers {
		return sample.Shape{}, errImpossible
	}
	s := sample.Shape{
		Architecture:   text.Clean(arch.Architecture),
		Unfamiliar:     !familiar(arch.Architecture),
		Quant:          meta.quant(),
		Layers:         int64(arch.BlockCount - min(arch.BlockCount, uint64(arch.NextNPredictLayers))),
		TrainedContext: int64(min(arch.MaximumContextLength, 1<<40)),
		Experts:        int64(arch.ExpertCount),
		ExpertsUsed:    int64(min(arch.ExpertUsedCount, arch.ExpertCount)),
		Width:          bounded(arch.EmbeddingLength),
		Heads:          bounded(arch.AttentionHeadCount),
		Vocabulary:     cmp.Or(meta.number(vocabularyKey), bounded(arch.VocabularyLength)),
		HeadsPerKey:    bounded(arch.AttentionHeadCount / max(1, arch.AttentionHeadCountKV)),
	}
	blocks, err := sortTensors(&s, tensors, int(arch.BlockCount))
	if err != nil {
		return s, err
	}
	attention := attention{arch: arch, meta: meta, blocks: blocks}
	for i, b := range blocks {
		kind := sample.LayerKind{Bytes: make([]int64, len(s.Parts)), Drafts: int64(i) >= s.Layers}
		for j, part := range s.Parts {
			kind.Bytes[j] = b[part].bytes
		}
		kind.Caches, kind.State = attention.caches(i), attention.state(i)
		err := addLayer(&s, kind)
		if err != nil {
			return s, err
		}
		s.FeedForward = max(s.FeedForward, b.feedForward(s.ExpertsUsed))
	}
	s.DenseBytes += s.OutputBytes
	return s, nil
}

func bounded(n uint64) int64 { return int64(min(n, maxValues)) }

// sortTensors sums those outside the layers, and returns the rest by layer.
func sortTensors(s *sample.Shape, tensors []tensor, layers int) ([]block, error) {
	blocks := make([]block, layers)
	hasOutput := false
	for _, t := range tensors {
		s.WeightBytes += t.bytes
		if s.WeightBytes >= maxBytes {
			return nil, errImpossible
		}
		hasOutput = hasOutput || t.name == "output.weight"
		index, part, inBlock := splitName(t.name)
		switch {
		case inBlock && index < layers:
			if blocks[index] == nil {
				blocks[index] = block{}
			}
			part = partName(s, part)
			t.bytes += blocks[index][part].bytes
			blocks[index][part] = t
		case inBlock, hasPrefix(t.name, mediaParts):
			s.MediaBytes += t.bytes
		case hasPrefix(t.name, inputTables):
			s.InputBytes += t.bytes
		default:
			s.OutputBytes += t.bytes
		}
		if t.name == "token_embd.weight" {
			s.TiedBytes = t.bytes
			s.Vocabulary = cmp.Or(s.Vocabulary, t.rows())
		}
	}
	if len(s.Parts) == 0 || s.Layers == 0 {
		return nil, errors.New("the model has no layers that llmtop knows")
	}
	if hasOutput {
		s.TiedBytes = 0
	}
	s.OutputBytes += s.TiedBytes
	return blocks, nil
}

// partName adds a part to the shape's list. Past the most that are listed, parts are lumped together.
func partName(s *sample.Shape, part string) string {
	part = text.Clean(part)
	if len(s.Parts) >= maxParts && !slices.Contains(s.Parts, part) {
		if sample.RoutedExperts(part) {
			part = "ffn_exps.weight"
		} else {
			part = "other.weight"
		}
	}
	if !slices.Contains(s.Parts, part) {
		s.Parts = append(s.Parts, part)
	}
	return part
}

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// splitName splits "blk.3.attn_k.weight".
func splitName(name string) (index int, part string, ok bool) {
	rest, ok := strings.CutPrefix(name, "blk.")
	number, part, _ := strings.Cut(rest, ".")
	index, err := strconv.Atoi(number)
	return index, part, ok && err == nil && index >= 0
}

// addLayer appends a layer, and adds it to the sums.
func addLayer(s *sample.Shape, kind sample.LayerKind) error {
	index := slices.IndexFunc(s.Kinds, func(k sample.LayerKind) bool { return reflect.DeepEqual(k, kind) })
	if index < 0 {
		index = len(s.Kinds)
		s.Kinds = append(s.Kinds, kind)
	}
	s.Order = append(s.Order, index)
	if kind.Drafts {
		return nil
	}
	for i, part := range s.Parts {
		if s.ExpertsUsed > 0 && sample.RoutedExperts(part) {
			s.ExpertBytes += kind.Bytes[i]
		} else {
			s.DenseBytes += kind.Bytes[i]
		}
	}
	for _, c := range kind.Caches {
		switch {
		case max(c.Keys, c.Values) >= maxValues:
			return errImpossible
		case c.Borrowed:
		case c.Window > 0:
			s.Window = c.Window
			s.WindowKeyValues += c.Keys
			s.WindowValueValues += c.Values
		default:
			s.KeyValues += c.Keys / max(1, c.Every)
			s.ValueValues += c.Values / max(1, c.Every)
		}
	}
	return nil
}

// rows is the length of a projection's output; zero for a tensor that is missing or is no matrix.
func (t tensor) rows() int64 {
	if len(t.dimensions) < 2 {
		return 0
	}
	return bounded(t.dimensions[1])
}

func (b block) has(prefix string) bool {
	for part := range b {
		if strings.HasPrefix(part, prefix) {
			return true
		}
	}
	return false
}

// feedForward is the numbers that a token takes in the layer's widest step.
func (b block) feedForward(expertsUsed int64) int64 {
	inner := max(b["ffn_up_exps.weight"].rows(), b["ffn_gate_up_exps.weight"].rows()/2)
	results := b["ffn_down_exps.weight"].rows()
	routed := min(expertsUsed, maxValues) * max(inner, results*2/3) // two results are live where three inner vectors are
	return max(b["ffn_up.weight"].rows(), b["ffn_up_shexp.weight"].rows(), b["ssm_in.weight"].rows(), routed)
}
