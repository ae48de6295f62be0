package lab

const (
	indexWidth, indexHeads, indexPicks = 128, 4, 256
	// sigmoid and sqrtSoftplus are ways to score experts.
	sigmoid, sqrtSoftplus = 2, 4
)

func (r *recipe) sharedExpertKeys(scoring int) {
	r.expertKeys()
	r.number("expert_shared_count", 1)
	r.number("expert_gating_func", scoring)
	r.fraction("expert_weights_scale", 1)
}

func (r *recipe) sharedExperts() {
	r.experts()
	r.ones("exp_probs_b.bias", experts)
	r.matrix("ffn_gate_shexp", r.Width, r.Width/4)
	r.matrix("ffn_up_shexp", r.Width, r.Width/4)
	r.matrix("ffn_down_shexp", r.Width/4, r.Width)
}

func (r *recipe) latentKeys() {
	r.sharedExpertKeys(sigmoid)
	r.number("leading_dense_block_count", 0)
	r.number("rope.dimension_count", rotatedWidth)
	r.number("attention.kv_lora_rank", latentWidth)
	r.number("attention.key_length", latentWidth+rotatedWidth)
	r.number("attention.value_length", latentWidth)
	r.number("attention.key_length_mla", headWidth+rotatedWidth)
	r.number("attention.value_length_mla", headWidth)
}

func (r *recipe) latentAttention() {
	r.ones("attn_kv_a_norm", latentWidth)
	r.matrix("attn_kv_a_mqa", r.Width, latentWidth+rotatedWidth)
	r.matrix("attn_k_b", headWidth, latentWidth, r.heads)
	r.matrix("attn_v_b", latentWidth, headWidth, r.heads)
	r.matrix("attn_output", r.Width, r.Width)
}

func (r *recipe) latentQueries(width int) {
	r.matrix("attn_q_a", r.Width, latentWidth)
	r.ones("attn_q_a_norm", latentWidth)
	r.matrix("attn_q_b", latentWidth, r.heads*width)
}

func (r *recipe) indexerKeys() {
	r.number("attention.indexer.head_count", indexHeads)
	r.number("attention.indexer.key_length", indexWidth)
	r.number("attention.indexer.top_k", indexPicks)
}

func (r *recipe) indexerQueries() {
	r.matrix("indexer.proj", r.Width, indexHeads)
	r.matrix("indexer.attn_q_b", latentWidth, indexHeads*indexWidth)
}

func (r *recipe) deepSeek2() {
	indexed := r.Architecture == DeepSeek32
	r.latentKeys()
	r.number("attention.head_count_kv", 1)
	r.number("attention.q_lora_rank", latentWidth)
	if indexed {
		r.indexerKeys()
	}
	r.eachLayer(func(int) {
		r.latentQueries(headWidth + rotatedWidth)
		r.latentAttention()
		if indexed {
			r.indexerQueries()
			r.ones("indexer.k_norm", indexWidth)
			r.ones("indexer.k_norm.bias", indexWidth)
			r.matrix("indexer.attn_k", r.Width, indexWidth)
		}
		r.sharedExperts()
	})
}

func (r *recipe) kimiLinear() {
	r.latentKeys()
	r.perLayer("attention.head_count_kv", func(layer int) int { return layer % 2 })
	r.number("ssm.conv_kernel", convolution)
	r.number("kda.head_dim", headWidth)
	r.eachLayer(func(layer int) {
		if layer%2 == 1 {
			r.matrix("attn_q", r.Width, r.heads*(headWidth+rotatedWidth))
			r.latentAttention()
		} else {
			r.deltaAttention()
		}
		r.sharedExperts()
	})
}

// deltaAttention is recurrent, and yet has projections with the names of those that are cached.
func (r *recipe) deltaAttention() {
	for _, name := range []string{"q", "k", "v"} {
		r.ones("ssm_conv1d_"+name, convolution, 1, r.Width)
		r.matrix("attn_"+name, r.Width, r.Width)
	}
	for _, name := range []string{"f", "g"} {
		r.matrix("ssm_"+name+"_a", r.Width, headWidth)
		r.matrix("ssm_"+name+"_b", headWidth, r.Width)
	}
	r.matrix("ssm_beta", r.Width, r.heads)
	r.ones("ssm_a", 1, r.heads)
	r.ones("ssm_dt.bias", r.Width)
	r.ones("ssm_norm", headWidth)
	r.matrix("attn_output", r.Width, r.Width)
}

func (r *recipe) deepSeek4() {
	const streams, keyWidth = 4, 256
	ratio := func(layer int) int { return []int{0, 4, 128}[layer%3] }
	r.sharedExpertKeys(sqrtSoftplus)
	r.indexerKeys()
	r.perLayer("attention.compress_ratios", ratio)
	r.meta.key(r.key("expert_weights_norm"), valueBool, true)
	r.fraction("swiglu_clamp_exp", 10)
	r.fraction("attention.compress_rope_freq_base", 160000)
	r.fraction("hyper_connection.epsilon", 1e-6)
	r.number("hyper_connection.count", streams)
	r.number("hyper_connection.sinkhorn_iterations", 2)
	r.number("hash_layer_count", 0)
	r.number("rope.dimension_count", rotatedWidth)
	r.number("attention.head_count_kv", 1)
	r.number("attention.key_length", keyWidth)
	r.number("attention.value_length", keyWidth)
	r.number("attention.q_lora_rank", latentWidth)
	r.number("attention.sliding_window", 128)
	r.number("attention.output_group_count", 1)
	r.number("attention.output_lora_rank", latentWidth)
	mixer := func(name string, outputs, scales int) {
		r.matrix(name+"_fn", streams*r.Width, outputs)
		r.ones(name+"_base", outputs)
		r.ones(name+"_scale", scales)
	}
	mixer("output_hc", streams, 1)
	r.eachLayer(func(layer int) {
		r.ones("attn_sinks", r.heads)
		r.latentQueries(keyWidth)
		r.matrix("attn_kv", r.Width, keyWidth)
		r.ones("attn_kv_a_norm", keyWidth)
		r.matrix("attn_output_a", r.heads*keyWidth, latentWidth)
		r.matrix("attn_output_b", latentWidth, r.Width)
		mixer("hc_attn", (2+streams)*streams, 3)
		mixer("hc_ffn", (2+streams)*streams, 3)
		switch ratio(layer) {
		case 4:
			r.compressor("attn_compressor", keyWidth, 2*keyWidth, 4)
			r.indexerQueries()
			r.compressor("indexer_compressor", indexWidth, 2*indexWidth, 4)
		case 128:
			r.compressor("attn_compressor", keyWidth, keyWidth, 128)
		}
		r.sharedExperts()
	})
}

func (r *recipe) compressor(name string, keyWidth, stateWidth, ratio int) {
	r.matrix(name+"_kv", r.Width, stateWidth)
	r.matrix(name+"_gate", r.Width, stateWidth)
	r.ones(name+"_ape", stateWidth, ratio)
	r.ones(name+"_norm", keyWidth)
}
