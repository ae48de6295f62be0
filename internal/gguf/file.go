package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

// The largest models have under 2,000 tensors and, less their vocabulary, 100 KB of metadata.
const (
	maxTensors  = 1 << 16
	maxMetadata = 8 << 20
)

// So much of a part is read ahead of the parser. The first holds the vocabulary.
const firstHead, laterHead = 16 << 20, 1 << 20

var errCutOff = errors.New("the model file is cut off or damaged")

// Read gives the shape of the model in a file or, for a part of a split model, in all its parts.
func Read(path string) sample.Shape {
	return guarded(func() (sample.Shape, error) {
		parts := parser.CompleteShardGGUFFilename(path)
		if len(parts) == 0 {
			parts = []string{path}
		}
		if err := checkParts(parts); err != nil {
			return sample.Shape{}, err
		}
		size := int64(firstHead)
		for _, part := range parts {
			preload(part, size)
			size = laterHead
		}
		// Unmapped, the parser makes three system calls for each of a vocabulary's
		// tokens. Mapped, a file that shrinks meanwhile is a fault.
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		file, err := parser.ParseGGUFFile(path, parser.UseMMap(), parser.SkipLargeMetadata(), parser.UseMetadataReadBudget(maxMetadata))
		if err != nil {
			return sample.Shape{}, fmt.Errorf("%w: %w", errCutOff, err)
		}
		if count, ok := file.Header.MetadataKV.Get("split.count"); ok && parser.ValueNumeric[int](count) > len(parts) {
			return sample.Shape{}, errors.New("the model is split, but its file is not named like NAME-00001-of-00002.gguf")
		}
		if file.TensorInfos.Bytes() > uint64(file.ModelSize) {
			return sample.Shape{}, errCutOff
		}
		return shapeOf(file)
	})
}

// checkParts keeps from the parser what would block it, or make it take much memory.
func checkParts(parts []string) error {
	var tensors uint64
	for i, part := range parts {
		name := "the model file"
		if len(parts) > 1 {
			name = fmt.Sprintf("part %d of the model", i+1)
		}
		header, err := readHeader(part)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("cannot read %s: %w", name, pathErr.Err)
		}
		switch {
		case errors.Is(err, fs.ErrInvalid), err == nil && string(header[:4]) != "GGUF":
			return fmt.Errorf("%s is not GGUF", name)
		case err != nil:
			return errCutOff
		}
		if tensors += min(binary.LittleEndian.Uint64(header[8:]), maxTensors+1); tensors > maxTensors {
			return fmt.Errorf("%w: it lists over %d tensors", errCutOff, maxTensors)
		}
	}
	return nil
}

func readHeader(path string) (header [16]byte, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return header, err
	}
	if !info.Mode().IsRegular() {
		return header, fs.ErrInvalid
	}
	f, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer f.Close()
	_, err = io.ReadFull(f, header[:])
	return header, err
}

// preload brings the start of a file into the page cache. A wait for a slow disk holds up
// no other goroutine in a read, but in a page fault it stops the only core that llmtop runs on.
func preload(path string, size int64) {
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		_, _ = io.CopyN(io.Discard, f, size) // the parser tells of what is wrong
	}
}
