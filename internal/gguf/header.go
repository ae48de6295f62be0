package gguf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"
)

// The largest models have under 2,000 tensors, and a list with one number for each layer.
const (
	maxTensors = 1 << 16
	maxKeys    = 1 << 14
	maxName    = 1 << 10
	maxList    = 1 << 10
	// maxListed is for all lists together.
	maxListed = 1 << 16
	// maxHeader is several times the largest vocabulary.
	maxHeader = 256 << 20
)

// tensor is one entry of a file's table of tensors.
type tensor struct {
	name       string
	dimensions []uint64
	kind       parser.GGMLType
	offset     uint64
	bytes      int64
}

// headerReader reads the start of a GGUF file. The parser library cannot serve
// here, as it refuses a whole file for one tensor type that it does not know.
// After the first error every read gives zero.
type headerReader struct {
	in     *bufio.Reader
	read   uint64
	listed uint64
	err    error
}

func newHeaderReader(r io.Reader) *headerReader {
	return &headerReader{in: bufio.NewReaderSize(r, 64<<10)}
}

func (r *headerReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", errCutOff, fmt.Sprintf(format, args...))
	}
}

func (r *headerReader) skip(n uint64) {
	if n > maxHeader-r.read {
		r.fail("its header is longer than %d MiB", maxHeader>>20)
	}
	if r.err != nil {
		return
	}
	r.read += n
	_, err := r.in.Discard(int(n))
	if err != nil {
		r.fail("it ends inside its header")
	}
}

// take gives the next bytes, which hold until the next read.
func (r *headerReader) take(n int) []byte {
	bytes, _ := r.in.Peek(n) // skip tells of a short read
	r.skip(uint64(n))
	if r.err != nil {
		return make([]byte, n)
	}
	return bytes
}

func (r *headerReader) uint32() uint32 { return binary.LittleEndian.Uint32(r.take(4)) }

func (r *headerReader) uint64() uint64 { return binary.LittleEndian.Uint64(r.take(8)) }

// text is empty for one that is longer than a name, such as a chat template.
func (r *headerReader) text() string {
	length := r.uint64()
	if length > maxName {
		r.skip(length)
		return ""
	}
	return string(r.take(int(length)))
}

// scalarBytes is the size of each type of number, by its code.
var scalarBytes = [...]int{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8}

// scalar reads anything but a list, as the Go type that the parser library expects.
func (r *headerReader) scalar(kind parser.GGUFMetadataValueType) any {
	if kind == parser.GGUFMetadataValueTypeString {
		return r.text()
	}
	if int(kind) >= len(scalarBytes) || scalarBytes[kind] == 0 {
		r.fail("its header has a value of type %d", kind)
		return nil
	}
	var padded [8]byte
	copy(padded[:], r.take(scalarBytes[kind]))
	bits := binary.LittleEndian.Uint64(padded[:])
	switch kind {
	case parser.GGUFMetadataValueTypeBool:
		return bits != 0
	case parser.GGUFMetadataValueTypeFloat32:
		return float64(math.Float32frombits(uint32(bits)))
	case parser.GGUFMetadataValueTypeFloat64:
		return math.Float64frombits(bits)
	}
	return float64(bits) // no count that matters here is negative
}

// list passes over a long list, such as the vocabulary, and keeps only its length.
func (r *headerReader) list() (items []any, length uint64) {
	kind := parser.GGUFMetadataValueType(r.uint32())
	length = r.uint64()
	wanted := length <= maxList && r.listed < maxListed && kind != parser.GGUFMetadataValueTypeString
	if wanted {
		r.listed += length
	}
	for i := uint64(0); i < length && r.err == nil; i++ {
		switch {
		case wanted:
			items = append(items, r.scalar(kind))
		case kind == parser.GGUFMetadataValueTypeString:
			r.skip(r.uint64())
		case int(kind) < len(scalarBytes) && scalarBytes[kind] > 0:
			r.skip(uint64(scalarBytes[kind]) * min(length, maxHeader))
			return nil, length
		default:
			r.fail("its header has a list of type %d", kind)
		}
	}
	return items, length
}

// header reads what follows the magic number.
func (r *headerReader) header() (metadata, []tensor, error) {
	version := r.uint32()
	if r.err == nil && version != 2 && version != 3 {
		return nil, nil, fmt.Errorf("the model file is of GGUF version %d, and llmtop reads 2 and 3", version)
	}
	tensorCount, keyCount := r.uint64(), r.uint64()
	if tensorCount > maxTensors || keyCount > maxKeys {
		r.fail("it lists over %d tensors or %d keys", maxTensors, maxKeys)
	}
	var meta metadata
	for i := uint64(0); i < keyCount && r.err == nil; i++ {
		key := r.text()
		kind := parser.GGUFMetadataValueType(r.uint32())
		if kind != parser.GGUFMetadataValueTypeArray {
			meta.add(key, r.scalar(kind))
			continue
		}
		items, length := r.list()
		if strings.HasSuffix(key, ".tokens") {
			meta.add(vocabularyKey, float64(length))
		} else {
			meta.add(key, items)
		}
	}
	var tensors []tensor
	for i := uint64(0); i < tensorCount && r.err == nil; i++ {
		tensors = append(tensors, r.tensor())
	}
	return meta, tensors, r.err
}

func (r *headerReader) tensor() tensor {
	t := tensor{name: r.text()}
	count := r.uint32()
	if count == 0 || count > parser.GGMLMaxDims {
		r.fail("a tensor has %d dimensions", count)
		return t
	}
	for range count {
		t.dimensions = append(t.dimensions, r.uint64())
	}
	t.kind = parser.GGMLType(r.uint32())
	t.offset = r.uint64()
	return t
}
