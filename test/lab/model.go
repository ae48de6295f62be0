package lab

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Model is a llama with random Q8_0 weights. Servers do real work on it, and it
// never ends a reply by itself. Width is a multiple of 256.
type Model struct{ Width, Layers int }

// The usual sizes: 2.5, 106 and 622 MB.
var (
	Tiny  = Model{256, 2}
	Small = Model{1024, 8}
	Large = Model{2048, 12}
)

// Name is the file's name, less ".gguf".
func (m Model) Name() string { return fmt.Sprintf("random-%dx%d", m.Width, m.Layers) }

// Path is File for a test. It needs no server to be installed.
func (m Model) Path(t testing.TB) string {
	t.Helper()
	path, err := m.File()
	Check(t, err)
	return path
}

// File returns the model's file in the lab, and writes it the first time.
func (m Model) File() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "models", m.Name()+".gguf")
	return path, locked(path, func() error {
		if exists(path) {
			return nil
		}
		f, err := os.Create(path + ".part")
		if err != nil {
			return err
		}
		if err := errors.Join(m.Write(f), f.Close()); err != nil {
			return err
		}
		return os.Rename(f.Name(), path)
	})
}

// Numbers that the GGUF format fixes.
const (
	valueUint32, valueInt32, valueFloat32, valueString, valueArray = 4, 5, 6, 8, 9
	tensorF32, tensorQ8                                            = 0, 8
	tokenNormal, tokenUnknown, tokenControl, tokenByte             = 1, 2, 3, 6
	blockWeights, blockBytes, alignment                            = 32, 34, 32
)

const (
	headWidth = 64
	// firstWord is the number of special and byte tokens.
	firstWord    = 3 + 256
	chatTemplate = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"
)

// A tensor with no rows is a norm's vector.
type tensor struct {
	name       string
	cols, rows int
}

func (t tensor) size() int {
	if t.rows == 0 {
		return 4 * t.cols
	}
	return t.cols * t.rows / blockWeights * blockBytes
}

func (m Model) tensors(vocabulary int) []tensor {
	w, kv, ffn := m.Width, m.Width/4, 3*m.Width
	all := []tensor{{"token_embd", w, vocabulary}, {"output_norm", w, 0}, {"output", w, vocabulary}}
	for layer := range m.Layers {
		for _, t := range []tensor{
			{"attn_norm", w, 0}, {"attn_q", w, w}, {"attn_k", w, kv}, {"attn_v", w, kv}, {"attn_output", w, w},
			{"ffn_norm", w, 0}, {"ffn_gate", w, ffn}, {"ffn_up", w, ffn}, {"ffn_down", ffn, w},
		} {
			t.name = fmt.Sprintf("blk.%d.%s", layer, t.name)
			all = append(all, t)
		}
	}
	return all
}

// Write writes the model as GGUF: the same bytes each time.
func (m Model) Write(w io.Writer) error {
	tokens, kinds := vocabulary()
	tensors := m.tensors(len(tokens))
	meta := m.metadata(tokens, kinds)

	var head encoder
	head.WriteString("GGUF")
	head.put(uint32(3), uint64(len(tensors)), meta.keys, meta.Bytes())
	offset := 0
	for _, t := range tensors {
		head.text(t.name + ".weight")
		if t.rows == 0 {
			head.put(uint32(1), uint64(t.cols), uint32(tensorF32), uint64(offset))
		} else {
			head.put(uint32(2), uint64(t.cols), uint64(t.rows), uint32(tensorQ8), uint64(offset))
		}
		offset += aligned(t.size())
	}
	head.Write(make([]byte, aligned(head.Len())-head.Len()))

	out := bufio.NewWriter(w) // it keeps the first error for Flush
	_, _ = out.Write(head.Bytes())
	random := rand.NewChaCha8([32]byte{})
	for _, t := range tensors {
		_, _ = out.Write(t.weights(random))
	}
	return out.Flush()
}

func (t tensor) weights(random *rand.ChaCha8) []byte {
	data := make([]byte, aligned(t.size()))
	if t.rows == 0 {
		for i := range t.cols {
			binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(1))
		}
		return data
	}
	_, _ = random.Read(data[:t.size()])
	// A random int8 deviates by 74, so this scale keeps activations near 1.
	scale := half(1 / (74 * math.Sqrt(float64(t.cols))))
	for at := 0; at < t.size(); at += blockBytes {
		binary.LittleEndian.PutUint16(data[at:], scale)
	}
	if t.name == "output" {
		// With a logit of 0, special and byte tokens are never among the likeliest.
		clear(data[:tensor{cols: t.cols, rows: firstWord}.size()])
	}
	return data
}

func (m Model) metadata(tokens []string, kinds []int32) *encoder {
	var e encoder
	e.textKey("general.architecture", "llama")
	e.textKey("general.name", m.Name())
	e.numberKey("general.file_type", 7)
	e.numberKey("llama.context_length", 32768)
	e.numberKey("llama.embedding_length", m.Width)
	e.numberKey("llama.block_count", m.Layers)
	e.numberKey("llama.feed_forward_length", 3*m.Width)
	e.numberKey("llama.attention.head_count", m.Width/headWidth)
	e.numberKey("llama.attention.head_count_kv", m.Width/headWidth/4)
	e.key("llama.attention.layer_norm_rms_epsilon", valueFloat32, float32(1e-5))
	e.numberKey("llama.rope.dimension_count", headWidth)
	e.numberKey("llama.vocab_size", len(tokens))
	e.textKey("tokenizer.ggml.model", "llama")
	e.key("tokenizer.ggml.tokens", valueArray, uint32(valueString), uint64(len(tokens)))
	scores := make([]float32, len(tokens))
	for i, token := range tokens {
		e.text(token)
		scores[i] = float32(len(token)) // longer pieces merge first
	}
	e.key("tokenizer.ggml.scores", valueArray, uint32(valueFloat32), uint64(len(tokens)), scores)
	e.key("tokenizer.ggml.token_type", valueArray, uint32(valueInt32), uint64(len(tokens)), kinds)
	e.numberKey("tokenizer.ggml.unknown_token_id", 0)
	e.numberKey("tokenizer.ggml.bos_token_id", 1)
	e.numberKey("tokenizer.ggml.eos_token_id", 2)
	e.textKey("tokenizer.chat_template", chatTemplate)
	return &e
}

// vocabulary has every piece of one or two letters, with and without a space before it.
func vocabulary() (tokens []string, kinds []int32) {
	add := func(kind int32, pieces ...string) {
		for _, piece := range pieces {
			tokens, kinds = append(tokens, piece), append(kinds, kind)
		}
	}
	add(tokenUnknown, "<unk>")
	add(tokenControl, "<s>", "</s>")
	for b := range 256 {
		add(tokenByte, fmt.Sprintf("<0x%02X>", b))
	}
	add(tokenNormal, "▁")
	for first := 'a'; first <= 'z'; first++ {
		add(tokenNormal, string(first), "▁"+string(first))
		for second := 'a'; second <= 'z'; second++ {
			add(tokenNormal, string(first)+string(second), "▁"+string(first)+string(second))
		}
	}
	return tokens, kinds
}

type encoder struct {
	bytes.Buffer
	keys uint64
}

func (e *encoder) put(values ...any) {
	for _, v := range values {
		if err := binary.Write(e, binary.LittleEndian, v); err != nil {
			panic(err) // a type of no fixed size
		}
	}
}

func (e *encoder) text(s string) { e.put(uint64(len(s)), []byte(s)) }

func (e *encoder) key(name string, kind uint32, values ...any) {
	e.keys++
	e.text(name)
	e.put(kind)
	e.put(values...)
}

func (e *encoder) numberKey(name string, n int) { e.key(name, valueUint32, uint32(n)) }

func (e *encoder) textKey(name, s string) {
	e.key(name, valueString)
	e.text(s)
}

func aligned(n int) int { return (n + alignment - 1) / alignment * alignment }

// half is the 16-bit float below x, which is positive and in the normal range.
func half(x float64) uint16 {
	const rebias = (127 - 15) << 10
	return uint16(math.Float32bits(float32(x))>>13 - rebias)
}
