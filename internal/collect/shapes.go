package collect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/gguf"
	"llmtop/internal/sample"
)

// shapes remembers which of a server's models have had their shapes read.
type shapes map[shapeKey]bool

type shapeKey struct{ instance, model, file string }

// tensorLister is an engine whose servers can list a model's tensors.
type tensorLister interface {
	Tensors(ctx context.Context, c *engines.Client, model string) (map[string]json.RawMessage, []sample.Tensor, error)
}

// readShapes runs on the poller's goroutine, after each status that changed was
// sent. It reads each model once for each time that it is loaded, and holds up no poll.
func (p *poller) readShapes(ctx context.Context) {
	p.collector.devices.remember(p.server.key, p.status.Models)
	read := shapes{}
	for _, m := range p.status.Models {
		if m.Health != sample.Ready {
			continue
		}
		key := shapeKey{p.location.Instance(), m.Name, m.File}
		read[key] = true
		if !p.shapes[key] {
			at, engine, client := p.location, p.engine, p.client
			crash.Go(func() {
				shape := shapeOf(ctx, m, at, engine, client)
				shape.Beside = besideOf(m, at)
				p.emit(sample.Sample{Model: m.Name, Shape: &shape})
			})
		}
	}
	p.shapes = read
}

func shapeOf(ctx context.Context, m sample.Model, at discover.Location, engine engines.Engine, client *engines.Client) sample.Shape {
	if path, certain := modelPath(m, at); path != "" {
		shape := gguf.Read(path)
		// A file of another size is not the one that was loaded.
		other := m.WeightBytes != nil && math.Abs(float64(shape.WeightBytes-*m.WeightBytes)) > 0.3*float64(*m.WeightBytes)
		surelyBad := shape.Problem != "" && certain
		matches := shape.Problem == "" && !other
		if surelyBad || matches {
			return shape
		}
	}
	if shape := listedShape(ctx, engine, client, m.Name); shape != nil {
		return *shape
	}
	if size := cmp.Or(m.WeightBytes, m.LoadedBytes); size != nil && *size > 0 {
		return sample.Shape{Estimated: true, WeightBytes: *size, DenseBytes: *size}
	}
	return sample.Shape{Problem: "the server tells neither the model's tensors nor its size"}
}

// besideOf is nil unless all of the files that are loaded with a model can be read.
func besideOf(m sample.Model, at discover.Location) *sample.Beside {
	if m.Settings == nil || len(at.PIDs) == 0 {
		return nil
	}
	beside, _ := gguf.ReadBeside(m.Settings.Layout.Files, func(file string) []string { // forecasts say that it is left out
		if !filepath.IsAbs(file) {
			return []string{fmt.Sprintf("/proc/%d/cwd/%s", at.PIDs[0], file)}
		}
		path, _ := modelPath(sample.Model{File: file}, at)
		return []string{path}
	})
	return beside
}

// listedShape is nil unless the server lists the model's tensors.
func listedShape(ctx context.Context, engine engines.Engine, client *engines.Client, model string) *sample.Shape {
	lister, can := engine.(tensorLister)
	if !can || model == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, busyPatience)
	defer cancel()
	metadata, tensors, err := lister.Tensors(ctx, client, model)
	if err != nil {
		return nil
	}
	shape := gguf.FromList(metadata, tensors)
	if shape.Problem != "" {
		return nil
	}
	return &shape
}

// modelPath is where we can read the file that the server has. Where the server's
// root is closed to us, a file at the same path is only likely to be that one.
func modelPath(m sample.Model, at discover.Location) (path string, certain bool) {
	if len(at.PIDs) == 0 || !filepath.IsAbs(m.File) {
		return "", false
	}
	root := fmt.Sprintf("/proc/%d/root", at.PIDs[0])
	if _, err := os.Stat(root); err != nil {
		return readable(m.File), runtime.GOOS != "linux"
	}
	path = root + filepath.Clean(m.File)
	// The kernel follows an absolute link from our root, not from a container's.
	if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) && readable(path) == "" {
		path = root + filepath.Clean(target)
	}
	return readable(path), true
}

func readable(path string) string {
	if unix.Access(path, unix.R_OK) != nil {
		return ""
	}
	return path
}
