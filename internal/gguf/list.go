package gguf

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

// FromList gives the shape of a model from its tensors, and its metadata as JSON values.
func FromList(values map[string]json.RawMessage, listed []sample.Tensor) sample.Shape {
	return guarded(func() (sample.Shape, error) {
		var meta metadata
		for key, text := range values {
			var value any
			if json.Unmarshal(text, &value) == nil {
				meta.add(key, value)
			}
		}
		if len(listed) > maxTensors {
			return sample.Shape{}, errImpossible
		}
		if slices.ContainsFunc(listed, isSafetensorsLayer) {
			return fromSafetensors(meta, listed)
		}
		types := typesByName()
		var tensors []tensor
		for _, t := range listed {
			kind, ok := types[strings.ToUpper(t.Type)]
			if !ok {
				return sample.Shape{}, unknownType(t)
			}
			bytes, _ := typedBytes(kind, t.Shape)
			tensors = append(tensors, tensor{name: t.Name, dimensions: t.Shape, bytes: bytes})
		}
		return shapeOf(meta, tensors)
	})
}

func unknownType(t sample.Tensor) error {
	return fmt.Errorf("the size of the tensor type %q is not known", t.Type)
}

func typesByName() map[string]parser.GGMLType {
	types := map[string]parser.GGMLType{}
	for kind := range parser.GGMLType(128) {
		trait, _ := kind.Trait()
		if trait.BlockSize > 0 {
			types[kind.String()] = kind
		}
	}
	return types
}
