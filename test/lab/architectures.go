package lab

import (
	"cmp"
	"fmt"
	"strings"
)

// Architecture is llama.cpp's name for a family of models.
type Architecture string

// The architectures that the lab can write. Each keeps a context in its own way.
const (
	Llama Architecture = "llama"
	// Qwen3MoE has 16 experts in each layer, and uses 2.
	Qwen3MoE Architecture = "qwen3moe"
	// Gemma3 has a sliding window in five layers of six, and no output layer of its own.
	Gemma3 Architecture = "gemma3"
	// Gemma4's last two layers read the caches of earlier ones.
	Gemma4 Architecture = "gemma4"
	// DeepSeek2 caches one latent vector, DeepSeek32 adds an indexer, and DeepSeek4 compresses.
	DeepSeek2  Architecture = "deepseek2"
	DeepSeek32 Architecture = "deepseek32"
	DeepSeek4  Architecture = "deepseek4"
	// Mamba2 is recurrent throughout, and the others have recurrent layers between those with attention.
	Mamba2     Architecture = "mamba2"
	Qwen35     Architecture = "qwen35"
	KimiLinear Architecture = "kimi-linear"
	LFM2       Architecture = "lfm2"
)

// Architectures lists them all.
var Architectures = []Architecture{Llama, Qwen3MoE, Gemma3, Gemma4, DeepSeek2, DeepSeek32, DeepSeek4, Mamba2, Qwen35, KimiLinear, LFM2}

const (
	experts, expertsUsed = 16, 2
	window               = 512
	convolution          = 4
	// Latent attention keeps a vector of latentWidth and the rotated part of a key.
	latentWidth, rotatedWidth = 128, 32
)

// recipe collects a model's keys and tensors.
type recipe struct {
	Model
	heads   int
	meta    encoder
	tensors []tensor
	// prefix is that of the layer being written.
	prefix string
}

func (m Model) recipe(vocabulary int) *recipe {
	r := &recipe{Model: m, heads: m.Width / headWidth}
	r.Architecture, r.KVWidth = cmp.Or(m.Architecture, Llama), cmp.Or(m.KVWidth, m.Width/4)
	r.meta.textKey("general.architecture", string(r.Architecture))
	r.meta.textKey("general.name", m.Name())
	r.meta.numberKey("general.file_type", 7)
	r.number("context_length", 32768)
	r.number("embedding_length", m.Width)
	r.number("block_count", m.Layers)
	r.number("feed_forward_length", 3*m.Width)
	r.number("attention.head_count", r.heads)
	r.fraction("attention.layer_norm_rms_epsilon", 1e-5)
	r.number("vocab_size", vocabulary)

	r.matrix("token_embd", m.Width, vocabulary)
	if r.Architecture == LFM2 {
		r.ones("token_embd_norm", m.Width)
	} else {
		r.ones("output_norm", m.Width)
	}
	if r.Architecture != Gemma3 {
		r.matrix("output", m.Width, vocabulary)
	}
	map[Architecture]func(){
		Llama: r.llama, Qwen3MoE: r.qwen3MoE, Gemma3: r.gemma3, Gemma4: r.gemma4,
		DeepSeek2: r.deepSeek2, DeepSeek32: r.deepSeek2, DeepSeek4: r.deepSeek4,
		Mamba2: r.mamba2, Qwen35: r.qwen35, KimiLinear: r.kimiLinear, LFM2: r.lfm2,
	}[r.Architecture]()
	return r
}

func (r *recipe) key(name string) string { return string(r.Architecture) + "." + name }

func (r *recipe) number(name string, n int) { r.meta.numberKey(r.key(name), n) }

func (r *recipe) fraction(name string, v float32) { r.meta.key(r.key(name), valueFloat32, v) }

// perLayer writes a list with a number for each layer.
func (r *recipe) perLayer(name string, of func(layer int) int) {
	list := make([]uint32, r.Layers)
	for i := range list {
		list[i] = uint32(of(i))
	}
	r.meta.key(r.key(name), valueArray, uint32(valueUint32), uint64(len(list)), list)
}

func (r *recipe) add(name string, plain bool, dimensions []int) {
	if !strings.HasSuffix(name, ".bias") && name != "ssm_a" && name != "ssm_d" {
		name += ".weight"
	}
	r.tensors = append(r.tensors, tensor{r.prefix + name, dimensions, plain})
}

func (r *recipe) matrix(name string, dimensions ...int) { r.add(name, false, dimensions) }

func (r *recipe) ones(name string, dimensions ...int) { r.add(name, true, dimensions) }

func (r *recipe) eachLayer(write func(layer int)) {
	for i := range r.Layers {
		r.prefix = fmt.Sprintf("blk.%d.", i)
		r.ones("attn_norm", r.Width)
		write(i)
	}
}

func (r *recipe) plainHeads() {
	r.number("attention.head_count_kv", r.KVWidth/headWidth)
	r.number("rope.dimension_count", headWidth)
}

func (r *recipe) attention(queryWidth int) {
	r.matrix("attn_q", r.Width, queryWidth)
	r.matrix("attn_k", r.Width, r.KVWidth)
	r.matrix("attn_v", r.Width, r.KVWidth)
	r.matrix("attn_output", r.Width, r.Width)
}

func (r *recipe) headNorms() {
	r.ones("attn_q_norm", headWidth)
	r.ones("attn_k_norm", headWidth)
}

func (r *recipe) feedForward(norm string) {
	r.ones(norm, r.Width)
	r.matrix("ffn_gate", r.Width, 3*r.Width)
	r.matrix("ffn_up", r.Width, 3*r.Width)
	r.matrix("ffn_down", 3*r.Width, r.Width)
}

func (r *recipe) expertKeys() {
	r.number("expert_count", experts)
	r.number("expert_used_count", expertsUsed)
	r.number("expert_feed_forward_length", r.Width/4)
}

func (r *recipe) experts() {
	r.ones("ffn_norm", r.Width)
	r.matrix("ffn_gate_inp", r.Width, experts)
	r.matrix("ffn_gate_exps", r.Width, r.Width/4, experts)
	r.matrix("ffn_up_exps", r.Width, r.Width/4, experts)
	r.matrix("ffn_down_exps", r.Width/4, r.Width, experts)
}

func (r *recipe) llama() {
	r.plainHeads()
	r.eachLayer(func(int) {
		r.attention(r.Width)
		r.feedForward("ffn_norm")
	})
}

func (r *recipe) qwen3MoE() {
	r.plainHeads()
	r.expertKeys()
	r.eachLayer(func(int) {
		r.attention(r.Width)
		r.headNorms()
		r.experts()
	})
}

func (r *recipe) gemma3() {
	r.plainHeads()
	r.number("attention.sliding_window", window)
	r.eachLayer(func(int) {
		r.attention(r.Width)
		r.headNorms()
		r.ones("post_attention_norm", r.Width)
		r.feedForward("ffn_norm")
		r.ones("post_ffw_norm", r.Width)
	})
}

func (r *recipe) gemma4() {
	windowed := make([]bool, r.Layers)
	for i := range windowed {
		windowed[i] = i%2 == 0
	}
	r.meta.key(r.key("attention.sliding_window_pattern"), valueArray, uint32(valueBool), uint64(r.Layers), windowed)
	r.number("attention.shared_kv_layers", 2)
	r.number("embedding_length_per_layer_input", 0)
	for _, name := range []string{"key_length", "value_length", "key_length_swa", "value_length_swa"} {
		r.number("attention."+name, headWidth)
	}
	r.ones("rope_freqs", headWidth/2)
	r.gemma3()
}

func (r *recipe) lfm2() {
	r.number("shortconv.l_cache", 3)
	r.perLayer("attention.head_count_kv", func(layer int) int { return layer % 2 * r.KVWidth / headWidth })
	r.eachLayer(func(layer int) {
		if layer%2 == 1 {
			r.attention(r.Width)
			r.headNorms()
		} else {
			r.ones("shortconv.conv", 3, r.Width)
			r.matrix("shortconv.in_proj", r.Width, 3*r.Width)
			r.matrix("shortconv.out_proj", r.Width, r.Width)
		}
		r.feedForward("ffn_norm")
	})
}

func (r *recipe) stateKeys(heads, groups int) {
	r.number("ssm.conv_kernel", convolution)
	r.number("ssm.inner_size", r.Width*2)
	r.number("ssm.state_size", headWidth)
	r.number("ssm.time_step_rank", heads)
	r.number("ssm.group_count", groups)
}

func (r *recipe) mamba2() {
	inner, heads := 2*r.Width, r.heads
	r.stateKeys(heads, 1)
	r.eachLayer(func(int) {
		r.matrix("ssm_in", r.Width, 2*inner+2*headWidth+heads)
		r.ones("ssm_conv1d", convolution, inner+2*headWidth)
		r.ones("ssm_conv1d.bias", inner+2*headWidth)
		r.ones("ssm_dt.bias", heads)
		r.ones("ssm_a", 1, heads)
		r.ones("ssm_d", 1, heads)
		r.ones("ssm_norm", inner, 1)
		r.matrix("ssm_out", inner, r.Width)
	})
}

func (r *recipe) qwen35() {
	inner, heads := 2*r.Width, 2*r.heads
	r.plainHeads()
	r.stateKeys(heads, r.heads)
	r.number("full_attention_interval", 2)
	r.meta.key(r.key("rope.dimension_sections"), valueArray, uint32(valueInt32), uint64(4), []int32{11, 11, 10, 0})
	r.eachLayer(func(layer int) {
		if layer%2 == 1 {
			r.attention(2 * r.Width)
			r.headNorms()
		} else {
			r.matrix("attn_qkv", r.Width, 2*r.Width+inner)
			r.matrix("attn_gate", r.Width, inner)
			r.ones("ssm_conv1d", convolution, 2*r.Width+inner)
			r.ones("ssm_dt.bias", heads)
			r.ones("ssm_a", heads)
			r.matrix("ssm_beta", r.Width, heads)
			r.matrix("ssm_alpha", r.Width, heads)
			r.ones("ssm_norm", headWidth)
			r.matrix("ssm_out", inner, r.Width)
		}
		r.feedForward("post_attention_norm")
	})
}
