package gpu

import (
	"context"
	"runtime"
	"slices"

	"github.com/shirou/gopsutil/v4/mem"

	"llmtop/internal/probe/ram"
	"llmtop/internal/sample"
)

// mac is a Mac's GPU, of which nothing is read again.
type mac []sample.GPU

func (m mac) read(context.Context, query) ([]sample.GPU, error) { return slices.Clone(m), nil }

func systemSource(folder) source {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return mac{}
	}
	return mac(appleGPU(ram.Processor(), runtime.NumCPU(), memory.Total))
}
