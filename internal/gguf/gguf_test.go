package gguf

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"llmtop/internal/sample"
	"llmtop/internal/text"
	"llmtop/test/lab"
)

// model is written as "name type dimensions..." for each tensor, and metadata as JSON.
type model struct {
	metadata string
	tensors  []string
}

func blocks(from, to int, parts ...string) (tensors []string) {
	for i := from; i < to; i++ {
		for _, part := range parts {
			tensors = append(tensors, fmt.Sprintf("blk.%d.%s", i, part))
		}
	}
	return tensors
}

func (m model) parsed(t testing.TB) (metadata map[string]json.RawMessage, tensors []sample.Tensor) {
	lab.Check(t, json.Unmarshal([]byte(m.metadata), &metadata))
	for _, text := range m.tensors {
		words := strings.Fields(text)
		tensor := sample.Tensor{Name: words[0], Type: words[1]}
		lab.Check(t, json.Unmarshal([]byte("["+strings.Join(words[2:], ",")+"]"), &tensor.Shape))
		tensors = append(tensors, tensor)
	}
	return metadata, tensors
}

// write makes a sparse file of F16 tensors.
func (m model) write(t testing.TB, path string) {
	metadata, tensors := m.parsed(t)
	le := binary.LittleEndian
	text := func(b []byte, s string) []byte { return append(le.AppendUint64(b, uint64(len(s))), s...) }
	b := le.AppendUint64(le.AppendUint64([]byte("GGUF\x03\x00\x00\x00"), uint64(len(tensors))), uint64(len(metadata)))
	for key, value := range metadata {
		var number uint32
		var list []uint32
		b = text(b, key)
		switch {
		case json.Unmarshal(value, &number) == nil:
			b = le.AppendUint32(le.AppendUint32(b, 4), number)
		case json.Unmarshal(value, &list) == nil:
			b = le.AppendUint64(le.AppendUint32(le.AppendUint32(b, 9), 4), uint64(len(list)))
			for _, n := range list {
				b = le.AppendUint32(b, n)
			}
		default:
			b = text(le.AppendUint32(b, 8), strings.Trim(string(value), `"`))
		}
	}
	var offset uint64
	for _, tensor := range tensors {
		b = le.AppendUint32(text(b, tensor.Name), uint32(len(tensor.Shape)))
		size := uint64(2)
		for _, n := range tensor.Shape {
			b, size = le.AppendUint64(b, n), size*n
		}
		kind := uint32(1)
		if tensor.Type == "FUTURE" {
			kind = 143
		}
		b = le.AppendUint64(le.AppendUint32(b, kind), offset)
		offset += size
	}
	lab.Check(t, os.WriteFile(path, b, 0o600))
	lab.Check(t, os.Truncate(path, int64((len(b)+31)/32*32)+int64(offset)))
}

// In F16 the embedding is 128,000 bytes, and a layer's keys and values 4,096 each.
const embedding, output = "token_embd.weight F16 64 1000", "output.weight F16 64 1000"

var keysAndValues = []string{"attn_k.weight F16 64 32", "attn_v.weight F16 64 32"}

// sums leaves out where the bytes are.
func sums(s sample.Shape) sample.Shape {
	return sample.Shape{
		Problem: s.Problem, Quant: s.Quant, WeightBytes: s.WeightBytes, DenseBytes: s.DenseBytes, ExpertBytes: s.ExpertBytes,
		Experts: s.Experts, ExpertsUsed: s.ExpertsUsed, Layers: s.Layers, KeyValues: s.KeyValues, ValueValues: s.ValueValues,
		WindowKeyValues: s.WindowKeyValues, WindowValueValues: s.WindowValueValues, Window: s.Window, TrainedContext: s.TrainedContext,
	}
}

func TestHandComputedShapes(t *testing.T) {
	for name, c := range map[string]struct {
		model model
		want  sample.Shape
	}{
		"the input embedding is not read": {
			model{`{"general.architecture": "llama", "llama.block_count": 2, "llama.context_length": 4096, "general.file_type": 15}`,
				append(blocks(0, 2, keysAndValues...), embedding, output)},
			sample.Shape{Quant: "Q4_K_M", Layers: 2, TrainedContext: 4096, WeightBytes: 272384, DenseBytes: 144384, KeyValues: 64, ValueValues: 64}},
		"tied embeddings are read as the output layer": {
			model{`{"general.architecture": "llama", "llama.block_count": 2}`, append(blocks(0, 2, keysAndValues...), embedding)},
			sample.Shape{Layers: 2, WeightBytes: 144384, DenseBytes: 144384, KeyValues: 64, ValueValues: 64}},
		"the router and shared experts are dense": {
			model{`{"general.architecture": "qwen2moe", "qwen2moe.block_count": 1, "qwen2moe.expert_count": 8, "qwen2moe.expert_used_count": 2}`,
				append(blocks(0, 1, "ffn_gate_inp.weight F16 64 8", "ffn_up_shexp.weight F16 64 100", "ffn_up_exps.weight F16 64 100 8",
					"ffn_down_exps.weight F16 100 64 8"), embedding, output)},
			sample.Shape{Layers: 1, WeightBytes: 474624, DenseBytes: 141824, ExpertBytes: 204800, Experts: 8, ExpertsUsed: 2}},
		"an early Mixtral has a tensor for each expert": {
			model{`{"general.architecture": "llama", "llama.block_count": 1, "llama.expert_count": 2, "llama.expert_used_count": 1}`,
				append(blocks(0, 1, "ffn_up.0.weight F16 64 100", "ffn_up.1.weight F16 64 100"), output)},
			sample.Shape{Layers: 1, WeightBytes: 153600, DenseBytes: 128000, ExpertBytes: 25600, Experts: 2, ExpertsUsed: 1}},
		"five of Gemma 3's six layers keep a window, and its vision tower rests": {
			model{`{"general.architecture": "gemma3", "gemma3.block_count": 6, "gemma3.attention.sliding_window": 1024}`,
				append(blocks(0, 6, keysAndValues...), embedding, "v.blk.0.attn_k.weight F16 64 32", "mm.0.weight F16 64 32")},
			sample.Shape{Layers: 6, WeightBytes: 185344, DenseBytes: 177152, KeyValues: 32, ValueValues: 32, Window: 1024, WindowKeyValues: 160, WindowValueValues: 160}},
		"recurrent and drafting layers keep nothing": {
			model{`{"general.architecture": "qwen35", "qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1,
				"qwen35.attention.head_count": 4, "qwen35.attention.key_length": 16}`,
				append(append(blocks(0, 3, "attn_qkv.weight F16 64 64", "ssm_a F16 16"), blocks(3, 5, keysAndValues...)...), output)},
			sample.Shape{Layers: 4, WeightBytes: 169056, DenseBytes: 160864, KeyValues: 32, ValueValues: 32}},
		"a hybrid's recurrent layers have projections of the same names": {
			model{`{"general.architecture": "kimi-linear", "kimi-linear.block_count": 2, "kimi-linear.attention.head_count_kv": [0, 1],
				"kimi-linear.attention.key_length_mla": 192}`,
				append(blocks(0, 1, append(keysAndValues, "ssm_a F16 16")...), "blk.1.attn_kv_a_mqa.weight F16 64 576")},
			sample.Shape{Layers: 2, WeightBytes: 81952, DenseBytes: 81952, KeyValues: 576}},
		"DeepSeek 4 keeps a window, a quarter of the context with its index, and a 128th": {
			model{`{"general.architecture": "deepseek4", "deepseek4.block_count": 3, "deepseek4.attention.sliding_window": 128,
				"deepseek4.attention.compress_ratios": [0, 4, 128], "deepseek4.attention.indexer.key_length": 128}`,
				blocks(0, 3, "attn_kv.weight F16 64 512")},
			sample.Shape{Layers: 3, WeightBytes: 196608, DenseBytes: 196608, KeyValues: 128 + 32 + 4, Window: 128, WindowKeyValues: 1536}},
		"an indexer has keys of its own": {
			model{`{"general.architecture": "glm-dsa", "glm-dsa.block_count": 1, "glm-dsa.attention.key_length_mla": 192,
				"glm-dsa.attention.indexer.key_length": 128}`, blocks(0, 1, "attn_kv_a_mqa.weight F16 64 576", "indexer.attn_k.weight F16 64 128")},
			sample.Shape{Layers: 1, WeightBytes: 90112, DenseBytes: 90112, KeyValues: 704}},
		"a fused projection goes by its heads": {
			model{`{"general.architecture": "phi3", "phi3.block_count": 2, "phi3.embedding_length": 64, "phi3.attention.head_count": 8,
				"phi3.attention.head_count_kv": 2}`, blocks(0, 2, "attn_qkv.weight F16 64 96")},
			sample.Shape{Layers: 2, WeightBytes: 24576, DenseBytes: 24576, KeyValues: 32, ValueValues: 32}},
		"latent attention keeps one vector": {
			model{`{"general.architecture": "deepseek2", "deepseek2.block_count": 2, "deepseek2.attention.key_length_mla": 192,
				"deepseek2.attention.kv_lora_rank": 512, "deepseek2.rope.dimension_count": 64}`, blocks(0, 2, "attn_kv_a_mqa.weight F16 64 576")},
			sample.Shape{Layers: 2, WeightBytes: 147456, DenseBytes: 147456, KeyValues: 1152}},
	} {
		path := filepath.Join(t.TempDir(), "m.gguf")
		c.model.write(t, path)
		for from, got := range map[string]sample.Shape{"file": Read(path), "list": FromList(c.model.parsed(t))} {
			if !reflect.DeepEqual(sums(got), c.want) {
				t.Errorf("%s, from a %s:\n got %+v\nwant %+v", name, from, got, c.want)
			}
		}
	}
}

func TestListsOfQuantisedAndImpossibleTensors(t *testing.T) {
	shape := func(tensor, more string) sample.Shape {
		return FromList(model{`{"general.architecture": "llama", "llama.block_count": 1` + more + `}`, blocks(0, 1, tensor)}.parsed(t))
	}
	for kind, want := range map[string]int64{"Q4_K": 1440, "Q6_K": 2100, "Q8_0": 2720, "MXFP4": 1360, "BF16": 5120, "IQ4_XS": 1360} {
		if got := shape("ffn_up.weight "+kind+" 256 10", ""); got.DenseBytes != want {
			t.Errorf("%s: %+v, want %d bytes", kind, got, want)
		}
	}
	for _, tensor := range []string{"x unknown 256", "x F32 4294967296 4294967296", "x F32 1125899906842624", "attn_k.weight F32 1 99999999999"} {
		if got := shape(tensor, ""); got.Problem == "" || got.DenseBytes != 0 {
			t.Errorf("%s: %+v", tensor, got)
		}
	}
}

func TestSplitFiles(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "m-00001-of-00002.gguf"), filepath.Join(dir, "m-00002-of-00002.gguf")
	model{`{"general.architecture": "llama", "llama.block_count": 2, "split.count": 2}`, append(blocks(0, 1, keysAndValues...), embedding)}.write(t, first)
	wantProblem(t, first, "cannot read part 2 of the model")
	model{`{"split.count": 2}`, append(blocks(1, 2, keysAndValues...), output)}.write(t, second)
	if got := Read(first); got.WeightBytes != 272384 || got.DenseBytes != 144384 || got.KeyValues != 64 {
		t.Errorf("%+v", got)
	}
	lab.Check(t, os.Truncate(second, 100000))
	wantProblem(t, first, "cut off")
	lab.Check(t, os.Rename(first, filepath.Join(dir, "m.gguf")))
	wantProblem(t, filepath.Join(dir, "m.gguf"), "is split")
}

func wantProblem(t *testing.T, path, want string) {
	t.Helper()
	if got := Read(path); !strings.Contains(got.Problem, want) || !reflect.DeepEqual(got, sample.Shape{Problem: got.Problem}) {
		t.Errorf("got %+v, want only the problem %q", got, want)
	}
}

func TestWhatIsNoModel(t *testing.T) {
	dir := t.TempDir()
	lab.Check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	lab.Check(t, os.WriteFile(filepath.Join(dir, "page"), []byte("<!DOCTYPE html><title>404</title>"), 0o600))
	for name, want := range map[string]string{"": "not GGUF", "pipe": "not GGUF", "page": "not GGUF", "missing": "no such file"} {
		wantProblem(t, filepath.Join(dir, name), want)
	}
}

func TestCutOffAndDamagedFiles(t *testing.T) {
	var whole bytes.Buffer
	lab.Check(t, lab.Tiny.Write(&whole))
	path := filepath.Join(t.TempDir(), "m.gguf")
	for _, size := range []int{0, 3, 23, 100, 20000, whole.Len() / 2, whole.Len() - 1} {
		lab.Check(t, os.WriteFile(path, whole.Bytes()[:size], 0o600))
		wantProblem(t, path, "cut off")
	}
	random := rand.New(rand.NewPCG(4, 4))
	headerEnd := bytes.Index(whole.Bytes(), []byte("blk.1.ffn_down")) + 60
	for range 300 {
		header := bytes.Clone(whole.Bytes()[:headerEnd])
		at := random.IntN(700) // the counts and the architecture, or the tensors
		if random.IntN(2) == 0 {
			at = headerEnd - 1 - random.IntN(1200)
		}
		header[at] = byte(random.Uint32())
		lab.Check(t, os.WriteFile(path, header, 0o600))
		lab.Check(t, os.Truncate(path, 1<<34))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := Read(path)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; took > 64<<20 || got.Problem == "" && got.DenseBytes <= 0 {
			t.Fatalf("with byte %d as %d, it took %d bytes and gave %+v", at, header[at], took, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	path := filepath.Join(f.TempDir(), "m.gguf")
	model{`{"general.architecture": "gemma3", "gemma3.block_count": 1, "gemma3.attention.sliding_window": 8}`, blocks(0, 1, "attn_k.weight F16 4 4")}.write(f, path)
	seed, err := os.ReadFile(path)
	lab.Check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, file []byte) {
		lab.Check(t, os.WriteFile(path, file, 0o600))
		s := Read(path)
		if min(s.DenseBytes, s.ExpertBytes, s.KeyValues, s.WindowKeyValues) < 0 || s.DenseBytes+s.ExpertBytes > int64(len(file)) || s.Problem != text.Clean(s.Problem) {
			t.Errorf("%+v", s)
		}
	})
}

func TestTensorOfAnUnknownTypeReachesToTheNext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.gguf")
	model{`{"general.architecture": "llama", "llama.block_count": 1}`,
		append(blocks(0, 1, "ffn_up.weight FUTURE 64 100", keysAndValues[0]), "output.weight FUTURE 64 1000")}.write(t, path)
	if got := Read(path); got.Problem != "" || got.DenseBytes != 12800+4096+128000 {
		t.Errorf("%+v", got)
	}
}

func TestSafetensorsExpertsAreNotReadWhole(t *testing.T) {
	got := FromList(model{`{"general.architecture": "qwen3_moe", "qwen3_moe.block_count": 1}`, []string{
		"model.embed_tokens.weight BF16 1000 64", "lm_head.weight BF16 1000 64", "model.layers.0.self_attn.k_proj.weight BF16 32 64",
		"model.layers.0.mlp.switch_mlp.up_proj.weight int4 128 96 64", "model.layers.0.mlp.shared_experts.up_proj.weight BF16 96 64",
	}}.parsed(t))
	if got.DenseBytes != 128000+4096+12288 || got.ExpertBytes != 128*96*36 || got.Experts != 128 || got.KeyValues != 32 || got.Assumed == "" {
		t.Errorf("%+v", got)
	}
}

func TestShapeOfADeepModelStaysSmall(t *testing.T) {
	parts := append([]string{"attn_q.weight F16 64 64", "ffn_up.weight F16 64 64", "ffn_down.weight F16 64 64"}, keysAndValues...)
	text, err := json.Marshal(FromList(model{`{"general.architecture": "llama", "llama.block_count": 126}`, blocks(0, 126, parts...)}.parsed(t)))
	if err != nil || len(text) > 1000 {
		t.Errorf("%d bytes: %s, %v", len(text), text, err)
	}
}
