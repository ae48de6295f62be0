package sample

import "strings"

// Shape is a model's tensors, as the bytes that a step reads and a context needs.
type Shape struct {
	// Problem names why the shape is unknown.
	Problem string `json:"problem,omitempty"`
	// Estimated is set when it comes from the server's totals, not from tensors.
	Estimated bool   `json:"estimated,omitempty"`
	Quant     string `json:"quant,omitempty"`
	// WeightBytes is all tensors.
	WeightBytes int64 `json:"weight_bytes,omitempty"`
	// DenseBytes is read whole in every step; ExpertBytes is all routed experts,
	// of which each token reads ExpertsUsed in Experts.
	DenseBytes  int64 `json:"dense_bytes,omitempty"`
	ExpertBytes int64 `json:"expert_bytes,omitempty"`
	Experts     int64 `json:"experts,omitempty"`
	ExpertsUsed int64 `json:"experts_used,omitempty"`
	Layers      int64 `json:"layers,omitempty"`
	// KeyValues and ValueValues count the numbers cached per token, over the
	// layers that keep the whole context; zero when unknown.
	KeyValues   int64 `json:"key_values,omitempty"`
	ValueValues int64 `json:"value_values,omitempty"`
	// The same for layers that keep only the last Window tokens.
	WindowKeyValues   int64 `json:"window_key_values,omitempty"`
	WindowValueValues int64 `json:"window_value_values,omitempty"`
	Window            int64 `json:"window,omitempty"`
	TrainedContext    int64 `json:"trained_context,omitempty"`

	// The fields above are sums. Those below tell where the bytes are, and are
	// missing from the first release's recordings.

	Architecture string `json:"architecture,omitempty"`
	// Assumed says what had to be guessed about the model, if anything.
	Assumed string `json:"assumed,omitempty"`
	// Unfamiliar is set for an architecture whose cache llmtop knows only from the tensors' names.
	Unfamiliar bool `json:"unfamiliar,omitempty"`
	// Parts names the tensors that a layer can have, such as "attn_k.weight".
	Parts []string `json:"parts,omitempty"`
	// Kinds are the layers that differ, and Order has each layer's index in Kinds.
	Kinds []LayerKind `json:"kinds,omitempty"`
	Order []int       `json:"order,omitempty"`
	// InputBytes is the tables of which a step looks up one row. OutputBytes is
	// what a step reads after the last layer, and TiedBytes the part of it that is an input table.
	InputBytes  int64 `json:"input_bytes,omitempty"`
	OutputBytes int64 `json:"output_bytes,omitempty"`
	TiedBytes   int64 `json:"tied_bytes,omitempty"`
	// MediaBytes is the parts that see or hear, which a step does not read.
	MediaBytes int64 `json:"media_bytes,omitempty"`
	// Width, FeedForward, Heads and Vocabulary size the compute buffers. FeedForward
	// is the most numbers that one token takes inside a layer, over all its experts.
	Width       int64 `json:"width,omitempty"`
	FeedForward int64 `json:"feed_forward,omitempty"`
	Heads       int64 `json:"heads,omitempty"`
	Vocabulary  int64 `json:"vocabulary,omitempty"`
	// HeadsPerKey is how many query heads read each cached key.
	HeadsPerKey int64 `json:"heads_per_key,omitempty"`
	// Beside is nil unless other files are loaded with the model, and all of them could be read.
	Beside *Beside `json:"beside,omitempty"`
}

// Beside is what a model's Files hold.
type Beside struct {
	ProjectorBytes int64  `json:"projector_bytes,omitempty"`
	AdapterBytes   int64  `json:"adapter_bytes,omitempty"`
	Draft          *Shape `json:"draft,omitempty"`
}

// LayerKind is a layer's weights, and what it keeps of a context.
type LayerKind struct {
	// Bytes has the size of each of the shape's Parts; zero where the layer has none.
	Bytes  []int64 `json:"bytes"`
	Caches []Cache `json:"caches,omitempty"`
	// State is the numbers that a recurrent layer keeps for a slot, however deep its context.
	State int64 `json:"state,omitempty"`
	// Drafts is set for a layer that only drafts tokens.
	Drafts bool `json:"drafts,omitempty"`
}

// Cache is the numbers that a layer keeps for each token.
type Cache struct {
	Keys   int64 `json:"keys"`
	Values int64 `json:"values,omitempty"`
	// Window is set where only that many of the last tokens are kept.
	Window int64 `json:"window,omitempty"`
	// Every is set where that many tokens are compressed into one entry.
	Every int64 `json:"every,omitempty"`
	// MostRead is set where a step reads only that many entries, as in sparse attention.
	MostRead int64 `json:"most_read,omitempty"`
	// Unshared is set where each slot has a whole one, even if the slots share a context.
	Unshared bool `json:"unshared,omitempty"`
	// Borrowed is set where the layer reads an earlier layer's cache, and stores nothing.
	Borrowed bool `json:"borrowed,omitempty"`
}

// RoutedExperts reports whether a layer's part holds experts of which a token
// uses only some: stacked in one tensor, or as in early files, "ffn_up.7.weight".
func RoutedExperts(part string) bool {
	kind, rest, _ := strings.Cut(part, ".")
	stacked := strings.HasSuffix(kind, "_exps") && kind != "ffn_norm_exps"
	numbered := strings.HasPrefix(kind, "ffn_") && rest != "" && rest[0] >= '0' && rest[0] <= '9'
	return stacked || numbered
}

// Tensor is one of those that a server lists, from which a Shape is made.
type Tensor struct {
	Name string `json:"name"`
	// Type is ggml's name for it, such as "Q4_K".
	Type  string   `json:"type"`
	Shape []uint64 `json:"shape"`
}
