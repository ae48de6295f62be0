package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

var (
	errCutOff  = errors.New("the model file is cut off or damaged")
	errNotGGUF = errors.New("not GGUF")
)

// Read gives the shape of the model in a file or, for a part of a split model, in all its parts.
func Read(path string) sample.Shape {
	return guarded(func() (sample.Shape, error) {
		parts := parser.CompleteShardGGUFFilename(path)
		if len(parts) == 0 {
			parts = []string{path}
		}
		var meta metadata
		var tensors []tensor
		for i, part := range parts {
			partMeta, partTensors, err := readPart(part)
			if err != nil {
				return sample.Shape{}, partError(err, i, len(parts))
			}
			if i == 0 {
				meta = partMeta
			}
			tensors = append(tensors, partTensors...)
			if len(tensors) > maxTensors {
				return sample.Shape{}, fmt.Errorf("%w: it lists over %d tensors", errCutOff, maxTensors)
			}
		}
		if meta.number("split.count") > int64(len(parts)) {
			return sample.Shape{}, errors.New("the model is split, but its file is not named like NAME-00001-of-00002.gguf")
		}
		return shapeOf(meta, tensors)
	})
}

func partError(err error, index, parts int) error {
	name := "the model file"
	if parts > 1 {
		name = fmt.Sprintf("part %d of the model", index+1)
	}
	pathErr, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case unreadable:
		return fmt.Errorf("cannot read %s: %w", name, pathErr.Err)
	case errors.Is(err, errNotGGUF):
		return fmt.Errorf("%s is %w", name, err)
	}
	return err
}

func readPart(path string) (metadata, []tensor, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return nil, nil, errNotGGUF
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	r := newHeaderReader(f)
	magic := string(r.take(4))
	if r.err == nil && magic != "GGUF" {
		return nil, nil, errNotGGUF
	}
	meta, tensors, err := r.header()
	if err != nil {
		return nil, nil, err
	}
	alignment := cmp.Or(meta.number("general.alignment"), 32)
	dataStart := (int64(r.read) + alignment - 1) / alignment * alignment
	return meta, tensors, measure(tensors, max(0, info.Size()-dataStart))
}

// measure sets the tensors' sizes. One of a type that is not known reaches to the next one.
func measure(tensors []tensor, dataBytes int64) error {
	slices.SortStableFunc(tensors, func(a, b tensor) int { return cmp.Compare(b.offset, a.offset) })
	end := dataBytes
	for i := range tensors { // from the last to the first
		t := &tensors[i]
		if t.offset > uint64(end) {
			return errCutOff
		}
		room := end - int64(t.offset)
		bytes, known := typedBytes(t.kind, t.dimensions)
		if !known {
			bytes = room
		}
		if bytes > room {
			return errCutOff
		}
		t.bytes, end = bytes, int64(t.offset)
	}
	slices.Reverse(tensors)
	return nil
}

func typedBytes(kind parser.GGMLType, dimensions []uint64) (bytes int64, known bool) {
	trait, _ := kind.Trait()
	if trait.BlockSize == 0 {
		return 0, false
	}
	return sized(dimensions, float64(trait.TypeSize)/float64(trait.BlockSize)), true
}

func sized(dimensions []uint64, bytesPerNumber float64) int64 {
	bytes := bytesPerNumber
	for _, n := range dimensions {
		bytes = min(bytes*float64(n), maxBytes)
	}
	return int64(bytes)
}
