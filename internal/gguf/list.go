package gguf

import (
	"encoding/json"
	"fmt"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

// FromList gives the shape of a model from its tensors, and its metadata as JSON values.
func FromList(metadata map[string]json.RawMessage, tensors []sample.Tensor) sample.Shape {
	return guarded(func() (sample.Shape, error) {
		var file parser.GGUFFile
		types := typesByName()
		for _, t := range tensors {
			kind, ok := types[strings.ToUpper(t.Type)]
			if !ok {
				return sample.Shape{}, fmt.Errorf("the size of the tensor type %q is not known", t.Type)
			}
			file.TensorInfos = append(file.TensorInfos, parser.GGUFTensorInfo{Name: t.Name, Type: kind, NDimensions: uint32(len(t.Shape)), Dimensions: t.Shape})
		}
		windowsHidden := false
		for key, text := range metadata {
			if kv, ok := entry(key, text); ok {
				file.Header.MetadataKV = append(file.Header.MetadataKV, kv)
			} else if strings.HasSuffix(key, ".attention.sliding_window_pattern") {
				windowsHidden = true
			}
		}
		shape, err := shapeOf(&file)
		if windowsHidden {
			shape.KeyValues, shape.ValueValues, shape.WindowKeyValues, shape.WindowValueValues = 0, 0, 0, 0
		}
		return shape, err
	})
}

func typesByName() map[string]parser.GGMLType {
	types := map[string]parser.GGMLType{}
	for kind := range parser.GGMLType(128) {
		if trait, _ := kind.Trait(); trait.BlockSize > 0 {
			types[kind.String()] = kind
		}
	}
	return types
}

// entry leaves out arrays, which Ollama empties unless it is to send the whole vocabulary too.
func entry(key string, text json.RawMessage) (parser.GGUFMetadataKV, bool) {
	kv := parser.GGUFMetadataKV{Key: key}
	if json.Unmarshal(text, &kv.Value) != nil {
		return kv, false
	}
	switch kv.Value.(type) {
	case float64:
		kv.ValueType = parser.GGUFMetadataValueTypeFloat64
	case string:
		kv.ValueType = parser.GGUFMetadataValueTypeString
	case bool:
		kv.ValueType = parser.GGUFMetadataValueTypeBool
	default:
		return kv, false
	}
	return kv, true
}
