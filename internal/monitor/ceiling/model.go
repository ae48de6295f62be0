// Package ceiling is the one model of a language model's memory and time: what
// each device holds, and what a decode step reads there. The live ceiling, fit,
// why and the advice after a kill all come from it. It does no I/O.
//
// Memory follows llama.cpp's rules. Bytes are float64 inside, so that no figure
// from a damaged recording can overflow.
package ceiling

import (
	"regexp"
	"strconv"
	"strings"

	"llmtop/internal/sample"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// No real model has more.
	maxLayers = 1 << 10
)

// Model is a shape, made ready to be placed under some settings. It is never changed once made.
type Model struct {
	Shape    *sample.Shape
	Settings sample.Settings
	// Unplaced is set where some tensors are placed by a rule that llmtop cannot follow.
	Unplaced bool

	layers []layer
	input  float64
	output layer
	// draft is nil unless there is a draft model.
	draft *Model
}

// weights are bytes by how a step reads them.
type weights struct {
	// dense is read whole, and of experts those that are picked.
	dense, experts float64
	// drafting is read for each drafted token, and stored is all that takes memory.
	drafting, stored float64
}

func (w *weights) add(other weights) {
	w.dense += other.dense
	w.experts += other.experts
	w.drafting += other.drafting
	w.stored += other.stored
}

// layer has its weights in the groups that can be moved apart from it.
type layer struct {
	rest, feedForward, experts weights
	// pinned are placed by name, wherever the layer goes.
	pinned []pinned
	caches []sample.Cache
	// state is bytes for each slot.
	state float64
}

type pinned struct {
	// gpu is nil for RAM.
	gpu *int
	weights
}

// New sorts a model's tensors by what the settings do with them.
func New(shape *sample.Shape, settings sample.Settings) *Model {
	m := &Model{Shape: shape, Settings: settings, draft: draftOf(shape, settings)}
	layout := settings.Layout
	if !hasLayers(shape) {
		m.spreadEvenly()
		expertsUncounted := settings.CPUExperts && layout.ExpertLayersInRAM == 0 // old recordings say only that some are in RAM
		m.Unplaced = len(layout.Overrides) > 0 || expertsUncounted
		return m
	}
	rules := m.compile(layout.Overrides)
	for i, kind := range shape.Order {
		m.layers = append(m.layers, m.layerOf(i, shape.Kinds[kind], rules))
	}
	m.input = size(shape.InputBytes)
	output := weights{dense: size(shape.OutputBytes), stored: size(shape.OutputBytes - shape.TiedBytes + shape.MediaBytes)}
	if layout.DraftsItself {
		output.drafting = output.dense
	}
	rule := firstMatch(rules, "output.weight")
	if rule != nil {
		m.output.pinned = []pinned{{rule.gpu, output}}
	} else {
		m.output.rest = output
	}
	return m
}

func size(bytes int64) float64 { return float64(max(0, bytes)) }

// whole turns a size back into a bounded integer.
func whole(bytes float64) int64 { return int64(max(0, min(bytes, 1<<60))) }

func hasLayers(s *sample.Shape) bool {
	for _, kind := range s.Order {
		if kind < 0 || kind >= len(s.Kinds) || len(s.Kinds[kind].Bytes) != len(s.Parts) {
			return false
		}
	}
	return len(s.Order) > 0 && len(s.Order) <= maxLayers
}

// spreadEvenly serves for a shape that has only sums: one from a server's own total, or from an old recording.
func (m *Model) spreadEvenly() {
	s := m.Shape
	const usualLayers = 32
	count := min(s.Layers, maxLayers)
	if count <= 0 {
		count = usualLayers
	}
	dense, experts := size(s.DenseBytes)/float64(count), size(s.ExpertBytes)/float64(count)
	// share deals out a sum so that the layers' parts add up to it exactly.
	share := func(sum, i int64) int64 { return max(0, sum+i) / count }
	for i := range count {
		m.layers = append(m.layers, layer{
			rest:    weights{dense: dense, stored: dense},
			experts: weights{experts: experts, stored: experts},
			caches: []sample.Cache{
				{Keys: share(s.KeyValues, i), Values: share(s.ValueValues, i)},
				{Keys: share(s.WindowKeyValues, i), Values: share(s.WindowValueValues, i), Window: s.Window},
			},
		})
	}
	m.input = size(s.WeightBytes - s.DenseBytes - s.ExpertBytes)
}

type rule struct {
	pattern *regexp.Regexp
	gpu     *int
}

func (m *Model) compile(overrides []sample.Override) []rule {
	var rules []rule
	for _, o := range overrides {
		pattern, err := regexp.Compile(o.Pattern)
		if err != nil { // C++ has look-aheads, and Go has not
			m.Unplaced = true
			continue
		}
		rules = append(rules, rule{pattern, o.GPU})
	}
	return rules
}

func firstMatch(rules []rule, tensor string) *rule {
	for i := range rules {
		if rules[i].pattern.MatchString(tensor) {
			return &rules[i]
		}
	}
	return nil
}

func (m *Model) layerOf(index int, kind sample.LayerKind, rules []rule) layer {
	if kind.Drafts && !m.Settings.Layout.DraftsItself { // it is then not loaded
		return layer{}
	}
	const stateBytes = 4
	l := layer{caches: kind.Caches, state: stateBytes * size(kind.State)}
	prefix := "blk." + strconv.Itoa(index) + "."
	for i, part := range m.Shape.Parts {
		bytes := size(kind.Bytes[i])
		routed := m.Shape.ExpertsUsed > 0 && sample.RoutedExperts(part)
		w := weights{stored: bytes}
		switch {
		case bytes == 0:
			continue
		case kind.Drafts && routed:
			w.drafting = bytes * m.expertShare(1)
		case kind.Drafts:
			w.drafting = bytes
		case routed:
			w.experts = bytes
		default:
			w.dense = bytes
		}
		rule := firstMatch(rules, prefix+part)
		switch {
		case rule != nil:
			l.pinned = append(l.pinned, pinned{rule.gpu, w})
		case routed:
			l.experts.add(w)
		case isFeedForward(part):
			l.feedForward.add(w)
		default:
			l.rest.add(w)
		}
	}
	return l
}

func isFeedForward(part string) bool {
	name, _, _ := strings.Cut(part, ".")
	return name == "ffn_up" || name == "ffn_down" || name == "ffn_gate"
}

// Layers is the count that puts all of the model on GPUs. The output layer is one of them.
func (m *Model) Layers() int64 { return int64(len(m.layers)) + 1 }

// HasExperts reports whether it is a mixture of experts.
func (m *Model) HasExperts() bool { return m.Shape.ExpertBytes > 0 }

// StepWeights is all the weights that a step can read.
func (m *Model) StepWeights() float64 { return size(m.Shape.DenseBytes) + size(m.Shape.ExpertBytes) }
