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

// Model has random Q8_0 weights. Servers do real work on it, and it never ends
// a reply by itself.
type Model struct {
	// Width is a multiple of 256.
	Width, Layers int
	// Architecture is Llama unless given.
	Architecture Architecture
	// KVWidth is the keys that a layer caches for a token: a quarter of Width unless given.
	KVWidth int
}

// The usual sizes: 2.5, 106 and 622 MB.
var (
	Tiny  = Model{Width: 256, Layers: 2}
	Small = Model{Width: 1024, Layers: 8}
	Large = Model{Width: 2048, Layers: 12}
)

// Name is the file's name, less ".gguf".
func (m Model) Name() string {
	name := fmt.Sprintf("random-%dx%d", m.Width, m.Layers)
	if m.KVWidth > 0 {
		name += fmt.Sprint("-kv", m.KVWidth)
	}
	if m.Architecture != "" {
		name += "-" + string(m.Architecture)
	}
	return name
}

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
	valueUint32, valueInt32, valueFloat32, valueBool, valueString, valueArray = 4, 5, 6, 7, 8, 9
	tensorF32, tensorQ8                                                       = 0, 8
	tokenNormal, tokenUnknown, tokenControl, tokenByte                        = 1, 2, 3, 6
	blockWeights, blockBytes, alignment                                       = 32, 34, 32
)

const (
	headWidth = 64
	// firstWord is the number of special and byte tokens.
	firstWord    = 3 + 256
	chatTemplate = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"
)

// tensor is of random Q8_0 numbers, or if it is plain, of ones in F32.
type tensor struct {
	name       string
	dimensions []int
	plain      bool
}

func (t tensor) size() int {
	numbers := 1
	for _, n := range t.dimensions {
		numbers *= n
	}
	if t.plain {
		return 4 * numbers
	}
	return numbers / blockWeights * blockBytes
}

// Write writes the model as GGUF: the same bytes each time.
func (m Model) Write(w io.Writer) error {
	tokens, kinds := vocabulary()
	recipe := m.recipe(len(tokens))
	tensors, meta := recipe.tensors, &recipe.meta
	meta.tokenizer(tokens, kinds)

	var head encoder
	head.WriteString("GGUF")
	head.put(uint32(3), uint64(len(tensors)), meta.keys, meta.Bytes())
	offset := 0
	for _, t := range tensors {
		head.text(t.name)
		head.put(uint32(len(t.dimensions)))
		for _, n := range t.dimensions {
			head.put(uint64(n))
		}
		kind := tensorQ8
		if t.plain {
			kind = tensorF32
		}
		head.put(uint32(kind), uint64(offset))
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
	if t.plain {
		for i := range t.size() / 4 {
			binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(1))
		}
		return data
	}
	_, _ = random.Read(data[:t.size()])
	// A random int8 deviates by 74, so this scale keeps activations near 1.
	scale := half(1 / (74 * math.Sqrt(float64(t.dimensions[0]))))
	for at := 0; at < t.size(); at += blockBytes {
		binary.LittleEndian.PutUint16(data[at:], scale)
	}
	if t.name == "output.weight" {
		// With a logit of 0, special and byte tokens are never among the likeliest.
		clear(data[:tensor{dimensions: []int{t.dimensions[0], firstWord}}.size()])
	}
	return data
}

func (e *encoder) tokenizer(tokens []string, kinds []int32) {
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
