package gguf

import (
	"strings"

	parser "github.com/gpustack/gguf-parser-go"
)

// vocabularyKey holds the length of the list of tokens, which is not kept.
const vocabularyKey = "llmtop.vocabulary"

// metadata is a model's keys, in the form from which the parser library works out its architecture.
type metadata parser.GGUFMetadataKVs

// add takes a value as JSON has it: a number, text, a flag or a list. It leaves out the tokenizer's.
func (m *metadata) add(key string, value any) {
	if strings.HasPrefix(key, "tokenizer.") {
		return
	}
	kv := parser.GGUFMetadataKV{Key: key, Value: value, ValueType: typeOf(value)}
	if kv.ValueType == parser.GGUFMetadataValueTypeArray {
		items, _ := value.([]any)
		if len(items) == 0 || len(items) > maxList {
			return
		}
		kv.Value = parser.GGUFMetadataKVArrayValue{Type: typeOf(items[0]), Len: uint64(len(items)), Array: items}
	}
	if strings.HasSuffix(key, ".pooling_type") { // of no use here, and the library insists on its type
		return
	}
	*m = append(*m, kv)
}

func typeOf(value any) parser.GGUFMetadataValueType {
	switch value.(type) {
	case float64:
		return parser.GGUFMetadataValueTypeFloat64
	case string:
		return parser.GGUFMetadataValueTypeString
	case bool:
		return parser.GGUFMetadataValueTypeBool
	}
	return parser.GGUFMetadataValueTypeArray
}

// number is zero for a key that is missing, or holds anything else.
func (m metadata) number(key string) int64 {
	kv, _ := parser.GGUFMetadataKVs(m).Get(key)
	n, _ := kv.Value.(float64)
	return int64(max(0, min(n, maxValues)))
}

// numberOfLayer reads a list with a number for each layer.
func (m metadata) numberOfLayer(key string, layer int) int64 {
	kv, _ := parser.GGUFMetadataKVs(m).Get(key)
	list, _ := kv.Value.(parser.GGUFMetadataKVArrayValue)
	if layer >= len(list.Array) {
		return 0
	}
	n, _ := list.Array[layer].(float64)
	return int64(max(0, min(n, maxValues)))
}

func (m metadata) architecture() parser.GGUFArchitecture {
	file := parser.GGUFFile{Header: parser.GGUFHeader{MetadataKV: parser.GGUFMetadataKVs(m)}}
	return file.Architecture()
}

func (m metadata) quant() string {
	_, given := parser.GGUFMetadataKVs(m).Get("general.file_type")
	name := strings.TrimPrefix(parser.GGUFFileType(m.number("general.file_type")).String(), "MOSTLY_")
	if !given || strings.Contains(name, "(") || name == "Unknown" {
		return ""
	}
	return name
}
