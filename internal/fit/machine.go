package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	dockerunits "github.com/docker/go-units"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/probe"
	"llmtop/internal/probe/bandwidth"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/gpu"
	"llmtop/internal/sample"
)

const gpuTimeout = 10 * time.Second

// Hardware is the machine as the user describes it, to plan for in place of this one.
type Hardware struct {
	// RAMBytes is zero, and VRAMBytes nil, for what is free here.
	RAMBytes  int64
	VRAMBytes []int64
	// GBs is the bandwidth of the GPUs, or with none of RAM; zero for what is known here.
	GBs float64
}

// IsThisMachine is false where the user describes other GPUs or another bandwidth. Speeds recorded here then do not apply.
func (h Hardware) IsThisMachine() bool { return len(h.VRAMBytes) == 0 && h.GBs == 0 }

// ParseSize reads "24G", "24GiB" or "600M", in powers of 1024 as Docker does.
func ParseSize(text string) (int64, error) {
	const least, most = 1 << 20, 1 << 50
	bytes, err := dockerunits.RAMInBytes(strings.TrimSpace(text))
	if err != nil || bytes < least || bytes > most {
		return 0, errors.New("give a size with its unit, such as 24G or 600M")
	}
	return bytes, nil
}

// ParseSizes reads one size for each GPU, or "0" for no GPU.
func ParseSizes(list string) ([]int64, error) {
	sizes := []int64{}
	if list == "0" {
		return sizes, nil
	}
	for text := range strings.SplitSeq(list, ",") {
		bytes, err := ParseSize(text)
		if err != nil {
			return nil, fmt.Errorf("%w, for each GPU; or 0 for none", err)
		}
		sizes = append(sizes, bytes)
	}
	return sizes, nil
}

// ReadMachine is this machine as it is now, with what the user says in place of its parts.
// The notes tell of what had to be left out.
func ReadMachine(ctx context.Context, given Hardware) (ceiling.Machine, []sample.Note, error) {
	host, err := probe.Machine(ctx)
	if err != nil {
		return ceiling.Machine{}, nil, fmt.Errorf("cannot read this machine's memory: %w", err)
	}
	ram := ramOf(host)
	if given.RAMBytes > 0 {
		ram.TotalBytes, ram.FreeBytes, host.MemoryTotal = given.RAMBytes, given.RAMBytes, given.RAMBytes
	}
	measured := map[string]float64{}
	figures, _ := bandwidth.Saved() // doctor tells of a file that cannot be read
	for _, figure := range figures {
		measured[figure.Device] = figure.GBs
	}
	ram.GBs = measured[sample.CPUDevice]

	machine := ceiling.Machine{RAM: ram, HostBytes: host.MemoryTotal}
	var notes []sample.Note
	if given.VRAMBytes == nil {
		machine.GPUs, notes = readGPUs(ctx, ram.FreeBytes, measured)
	}
	for i, bytes := range given.VRAMBytes {
		machine.GPUs = append(machine.GPUs, ceiling.Device{GPU: new(i), Name: "GPU", TotalBytes: bytes, FreeBytes: bytes})
	}
	for i := range machine.GPUs {
		machine.GPUs[i].GBs = cmp.Or(given.GBs, machine.GPUs[i].GBs)
	}
	if len(machine.GPUs) == 0 {
		machine.RAM.GBs = cmp.Or(given.GBs, ram.GBs)
	}
	return machine, notes, nil
}

// ramOf is the RAM that a server could have. One started from the same shell would run under llmtop's own cgroup limit.
func ramOf(m sample.Machine) ceiling.Device {
	ram := ceiling.Device{TotalBytes: m.MemoryTotal, FreeBytes: m.MemoryTotal - m.MemoryUsed}
	limit, limited := cgroup.Machine().Of(os.Getpid()).Limit()
	if limited && limit.Bytes < ram.TotalBytes {
		used, _ := limit.Group.Memory()
		ram.TotalBytes = limit.Bytes
		ram.FreeBytes = min(ram.FreeBytes, limit.Bytes-used.Anonymous)
	}
	return ram
}

func readGPUs(ctx context.Context, ramAvailable int64, measured map[string]float64) (devices []ceiling.Device, notes []sample.Note) {
	ctx, cancel := context.WithTimeout(ctx, gpuTimeout)
	defer cancel()
	note := func(message string) {
		notes = append(notes, sample.Note{Code: sample.NoteNoGPUReading, Message: message + ": pass --vram SIZE to count it."})
	}
	reading := gpu.NewReader().Read(ctx, nil)
	if reading.Problem != "" {
		note("A GPU is left out, as " + reading.Problem)
	}
	for i := range reading.Devices {
		g := &reading.Devices[i]
		if g.Unified && !g.ForModels() {
			continue
		}
		device, known := ceiling.DeviceOf(g, ramAvailable, cmp.Or(measured[g.Device], maybe.Value(g.DatasheetGBs)))
		if !known {
			note(fmt.Sprintf("GPU %d (%s) is left out, as its free memory is not known", g.Index, g.Name))
			continue
		}
		devices = append(devices, device)
		if g.MemoryFree == nil && !g.Unified {
			message := fmt.Sprintf("GPU %d may have less free: only root can see what other users hold there.", g.Index)
			notes = append(notes, sample.Note{Code: sample.NoteAssumed, Message: message})
		}
	}
	return devices, notes
}
