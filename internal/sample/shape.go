package sample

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
}

// Tensor is one of those that a server lists, from which a Shape is made.
type Tensor struct {
	Name string `json:"name"`
	// Type is ggml's name for it, such as "Q4_K".
	Type  string   `json:"type"`
	Shape []uint64 `json:"shape"`
}
