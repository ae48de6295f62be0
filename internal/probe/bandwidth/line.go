package bandwidth

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
)

// Schema is the version of the lines that `llmtop bandwidth --json` prints.
const Schema = 1

// Progress is one thing to tell while measuring. At most one field is set.
type Progress struct {
	Device *DeviceLine `json:"device,omitempty"`
	Pass   *PassLine   `json:"pass,omitempty"`
	Graph  *GraphLine  `json:"graph,omitempty"`
	Note   string      `json:"note,omitempty"`
}

// Head begins every line.
type Head struct {
	Schema int    `json:"schema"`
	Test   string `json:"test"`
	// Device is as --device takes it.
	Device string `json:"device"`
}

// DeviceLine says what is measured. Threads and Kernel are of RAM, and the other
// figures of GPUs. Vulkan tells only the name.
type DeviceLine struct {
	Head
	Name           *string  `json:"name"`
	API            *API     `json:"api"`
	CC             *string  `json:"cc"`
	SMs            *int     `json:"sms"`
	L2Bytes        *int64   `json:"l2_bytes"`
	BusBits        *int     `json:"bus_bits"`
	MemClockKHz    *int     `json:"mem_clock_khz"`
	TheoreticalGBs *float64 `json:"theoretical_gbs"`
	Threads        *int     `json:"threads"`
	Kernel         *string  `json:"kernel"`
}

// PassLine is a read or a copy of one buffer.
type PassLine struct {
	Head
	Bytes       int64   `json:"bytes"`
	BlocksPerSM *int    `json:"blocks_per_sm"`
	Iters       int     `json:"iters"`
	MsMedian    float64 `json:"ms_median"`
	// GBs of a copy counts Bytes twice: read, and written.
	GBs     float64 `json:"gbs"`
	GBsBest float64 `json:"gbs_best,omitempty"`
}

// GraphLine is a graph of small reads.
type GraphLine struct {
	Head
	BytesPerLaunch int64   `json:"bytes_per_launch"`
	Launches       int     `json:"launches"`
	PDL            bool    `json:"pdl"`
	Iters          int     `json:"iters"`
	UsPerLaunch    float64 `json:"us_per_launch"`
	GBs            float64 `json:"gbs"`
}

const (
	testRead = "read"
	testCopy = "copy"
)

func (j job) head(test string) Head { return Head{Schema, test, j.label()} }

func (j job) pass(test string, bytes int64, blocksPerSM int, times []time.Duration) Progress {
	middle := median(times)
	line := &PassLine{Head: j.head(test), Bytes: bytes, BlocksPerSM: maybe.NonZero(blocksPerSM), Iters: len(times), MsMedian: float64(middle) / 1e6}
	if test == testCopy {
		line.GBs = gbs(2*bytes, middle)
	} else {
		line.GBs, line.GBsBest = gbs(bytes, middle), gbs(bytes, slices.Min(times))
	}
	return Progress{Pass: line}
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func gbs(bytes int64, took time.Duration) float64 {
	return math.Round(float64(bytes)/float64(max(took, 1))*1e3) / 1e3
}

// Line is the result that p holds, to be printed as text or JSON; nil for a note.
func (p Progress) Line() fmt.Stringer {
	switch {
	case p.Device != nil:
		return p.Device
	case p.Pass != nil:
		return p.Pass
	case p.Graph != nil:
		return p.Graph
	}
	return nil
}

func (l *PassLine) String() string {
	how := ""
	if l.BlocksPerSM != nil {
		how = fmt.Sprintf("%d blocks per SM", *l.BlocksPerSM)
	}
	return fmt.Sprintf("  %-5s %5d MiB  %-16s %8.1f GB/s %9.3f ms", l.Test, l.Bytes/mib, how, l.GBs, l.MsMedian)
}

func (l *GraphLine) String() string {
	how := fmt.Sprintf("%d launches", l.Launches)
	if l.PDL {
		how += ", PDL"
	}
	return fmt.Sprintf("  graph %5d MiB  %-16s %8.1f GB/s %9.3f µs each", l.BytesPerLaunch/mib, how, l.GBs, l.UsPerLaunch)
}

func (d *DeviceLine) String() string {
	name := *cmp.Or(d.Name, new("unnamed"))
	if d.Threads != nil && d.Kernel != nil {
		return fmt.Sprintf("RAM: %s, threads %d, %s", name, *d.Threads, *d.Kernel)
	}
	if maybe.Value(d.API) == Vulkan {
		name += ", through Vulkan"
	}
	if d.TheoreticalGBs != nil {
		return fmt.Sprintf("GPU %s: %s, %.0f GB/s by its data sheet", d.Device, name, *d.TheoreticalGBs)
	}
	return fmt.Sprintf("GPU %s: %s", d.Device, name)
}
