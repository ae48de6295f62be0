//go:build linux

// Package gpucheck is `make gpu-check`: all that only a real GPU can show. It leaves
// what it measured and recorded in a folder, fit to become test data.
//
// `make gpu-rehearsal` runs it with no GPU, on the stand-in drivers and lavapipe.
// That tries the check itself; speeds are then logged and not judged.
package gpucheck

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
	"llmtop/test/lab"
	"llmtop/test/standin"
)

var (
	outDir    = flag.String("out", "", "the folder for results; without it nothing is checked")
	llamaPath = flag.String("llama-server", "llama-server", "a llama-server that is built for the GPU")
	rehearsal = flag.Bool("rehearsal", false, "use the stand-in drivers")
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// rig is the GPU under test, and what programs need to reach it.
type rig struct {
	gpu sample.GPU
	env []string
}

func newRig(t *testing.T) *rig {
	if *outDir == "" {
		t.Skip("run make gpu-check on a machine with an idle GPU")
	}
	lab.Check(t, os.MkdirAll(*outDir, 0o755))
	if *rehearsal {
		libraries := []string{standin.Driver, standin.NVML, standin.Vulkan}
		return &rig{
			gpu: sample.GPU{Maker: sample.NVIDIA, Name: "NVIDIA Stand-in 0", Device: standin.UUID(0)},
			env: standin.Env(t, libraries, "BUSY=0", "GBS=3200"),
		}
	}
	gpus := gpu.NewReader().Read(t.Context(), nil)
	at := slices.IndexFunc(gpus.Devices, func(g sample.GPU) bool { return g.ForModels() && g.Measurable() })
	if at < 0 {
		t.Fatalf("no GPU to check among %+v. %s", gpus.Devices, gpus.Problem)
	}
	return &rig{gpu: gpus.Devices[at], env: driverEnv()}
}

// driverEnv is the part of the environment that drivers and llama.cpp go by.
func driverEnv() []string {
	prefixes := []string{"LD_LIBRARY_PATH=", "CUDA_", "VK_", "GGML_", "HIP_", "HSA_", "ROCR_", "ONEAPI_", "ZE"}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

func (r *rig) user(t *testing.T) *lab.User {
	u := lab.NewUser(t)
	u.Env = append(u.Env, r.env...)
	return u
}

// pretend tells the stand-ins, which do not see each other's work, what a real driver would know.
func (r *rig) pretend(format string, args ...any) {
	if *rehearsal {
		r.env = append(r.env, "STANDIN_"+fmt.Sprintf(format, args...))
	}
}

// judgeSpeed fails the test only on a real GPU.
func judgeSpeed(t *testing.T, met bool, format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	if !met && !*rehearsal {
		t.Error("that misses the target")
	}
}

// outPath names a result after its test: "TestDenseModel" and ".gz" give "DenseModel.gz".
func outPath(t *testing.T, suffix string) string {
	name := strings.TrimPrefix(filepath.Base(t.Name()), "Test")
	path, err := filepath.Abs(filepath.Join(*outDir, name+suffix))
	lab.Check(t, err)
	return path
}

func save(t *testing.T, suffix, text string) {
	lab.Check(t, os.WriteFile(outPath(t, suffix), []byte(text), 0o644))
}

// largeRead is the size that gives a true figure, or one that lavapipe reads in good time.
func largeRead() string {
	if *rehearsal {
		return "--sizes-mib=64"
	}
	return "--sizes-mib=1024"
}

// reading is the best read of the largest size in a run of `llmtop bandwidth`.
type reading struct {
	bytes             int64
	gbs, datasheetGBs float64
}

// measure gives the result too, for a run that may fail.
func (r *rig) measure(t *testing.T, u *lab.User, name string, args ...string) (reading, lab.Result) {
	args = append([]string{"bandwidth", "--json", "--device", fmt.Sprint(r.gpu.Index)}, args...)
	if *rehearsal {
		args = append(args, "--iters", "2")
	}
	result := u.Run(t, args...)
	save(t, "-"+name+".jsonl", result.Stdout)
	var best reading
	for text := range strings.Lines(result.Stdout) {
		var line struct {
			Test        string
			Bytes       int64
			GBs         float64
			Theoretical *float64 `json:"theoretical_gbs"`
		}
		lab.Check(t, json.Unmarshal([]byte(text), &line))
		better := cmp.Or(cmp.Compare(line.Bytes, best.bytes), cmp.Compare(line.GBs, best.gbs)) > 0
		switch {
		case line.Test == "device":
			best.datasheetGBs = maybe.Value(cmp.Or(line.Theoretical, r.gpu.DatasheetGBs))
		case line.Test == "read" && better:
			best.bytes, best.gbs = line.Bytes, line.GBs
		}
	}
	return best, result
}

func (r *rig) mustMeasure(t *testing.T, u *lab.User, name string, args ...string) reading {
	best, result := r.measure(t, u, name, args...)
	if result.Code != 0 {
		t.Fatalf("exit %d: %s", result.Code, result.Stderr)
	}
	return best
}
