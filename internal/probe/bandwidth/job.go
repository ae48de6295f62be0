// Package bandwidth measures how fast a GPU or the RAM can be read, in a child
// process and without harm to a server, and keeps the result for each device.
package bandwidth

import (
	"fmt"
	"slices"
	"strconv"

	"llmtop/internal/sample"
	"llmtop/vulkan"
)

const mib = 1 << 20

// Options say how to measure. A field left empty takes its default.
type Options struct {
	SizesMiB []int64 `json:"sizes_mib,omitempty"`
	GraphMiB []int64 `json:"graph_mib,omitempty"`
	Iters    int     `json:"iters,omitempty"`
	// Brief leaves out all but the read that is saved.
	Brief bool `json:"brief,omitempty"`
}

// The defaults. RAM's one size follows from its caches.
var (
	DefaultSizesMiB = []int64{8, 32, 128, 512, 1024}
	DefaultGraphMiB = []int64{1, 4, 16}
)

// DefaultIters is the number of timed runs.
const DefaultIters = 30

// MaxMiB is the largest size that the kernels can index.
const MaxMiB = 16 << 10

// job is what the child is told.
type job struct {
	Options
	// GPU is its index, nil for RAM. Identity, where known, finds it more surely.
	GPU      *int            `json:"gpu,omitempty"`
	Identity vulkan.Identity `json:"identity"`
	API      API             `json:"api,omitempty"`
	// FreeBytes is the most that can be free on it, going by its kernel driver.
	FreeBytes *int64 `json:"free_bytes,omitempty"`
	// CarveOutFree is the free memory of an integrated GPU that is not RAM.
	CarveOutFree int64    `json:"carve_out_free,omitempty"`
	DatasheetGBs *float64 `json:"datasheet_gbs,omitempty"`
}

// API is a way to run a kernel on a GPU.
type API string

// The APIs. CUDA is the default for NVIDIA's own driver, and Vulkan for all others.
const (
	CUDA   API = "cuda"
	Vulkan API = "vulkan"
)

// label is the device as --device takes it.
func (j job) label() string {
	if j.GPU == nil {
		return sample.CPUDevice
	}
	return strconv.Itoa(*j.GPU)
}

func (j job) String() string {
	if j.GPU == nil {
		return "RAM"
	}
	return fmt.Sprintf("GPU %d", *j.GPU)
}

// margin is the least memory that a measurement leaves free.
const margin = 256

// budget is how many MiB may be taken of that many free bytes: half at most.
func budget(free int64) int64 { return max(0, min(free/mib/2, free/mib-margin)) }

// fit cuts sizes down to the room there is, and says whether it had to.
func fit(sizes []int64, room int64) (fitted []int64, shrunk bool) {
	for _, size := range sizes {
		fitted = append(fitted, min(size, room))
	}
	slices.Sort(fitted)
	return slices.Compact(fitted), slices.Max(sizes) > room
}

func orDefault(sizes, otherwise []int64) []int64 {
	if len(sizes) == 0 {
		return otherwise
	}
	return sizes
}
