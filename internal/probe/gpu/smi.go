package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const smiPatience = 20 * time.Second

// The name comes last, as it may hold a comma.
const smiFields = "index,uuid,utilization.gpu,utilization.memory,memory.used,memory.free,memory.total," +
	"power.draw,temperature.gpu,clocks_throttle_reasons.active,mig.mode.current,enforced.power.limit,name"

const smiProcessFields = "gpu_uuid,pid,used_gpu_memory"

func readSMI(ctx context.Context, path string) ([]sample.GPU, error) {
	out, err := runSMI(ctx, path, "--query-gpu="+smiFields)
	gpus := parseDevices(out)
	if len(gpus) == 0 {
		return nil, cmp.Or(err, errors.New("nvidia-smi lists no GPU"))
	}
	out, _ = runSMI(ctx, path, "--query-compute-apps="+smiProcessFields) // the devices' figures stand without
	addProcesses(gpus, out)
	return gpus, err
}

// runSMI returns the output also when some GPU made nvidia-smi fail.
func runSMI(ctx context.Context, path, question string) (string, error) {
	out, err := child.Output(ctx, 1<<20, path, question, "--format=csv,noheader,nounits")
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		for line := range strings.Lines(string(out)) { // it complains on stdout
			line = text.Clean(line)
			if line != "" && len(rows(line, smiFields)) == 0 {
				return string(out), fmt.Errorf("nvidia-smi: %s", line)
			}
		}
	}
	return string(out), err
}

// rows are the lines that have all the fields.
func rows(out, fields string) (found [][]string) {
	want := strings.Count(fields, ",") + 1
	for line := range strings.Lines(out) {
		if row := strings.SplitN(line, ",", want); len(row) == want {
			for i := range row {
				row[i] = text.Clean(row[i])
			}
			found = append(found, row)
		}
	}
	return found
}

func parseDevices(out string) (gpus []sample.GPU) {
	for _, row := range rows(out, smiFields) {
		index, err := strconv.ParseUint(row[0], 10, 16)
		if err != nil {
			continue
		}
		reasons, _ := strconv.ParseUint(row[9], 0, 64)
		g := sample.GPU{
			Index: int(index), Maker: sample.NVIDIA, Device: row[1], Name: row[12],
			BusyPercent: figure(row[2]), BusPercent: figure(row[3]),
			MemoryUsed: mebibytes(row[4]), MemoryFree: mebibytes(row[5]), MemoryTotal: mebibytes(row[6]),
			PowerWatts: figure(row[7]), PowerLimitWatts: figure(row[11]), TemperatureC: figure(row[8]),
			Throttled: nvidiaThrottle(reasons), Partitioned: row[10] == "Enabled",
		}
		noMemoryOfItsOwn := row[6] == "[N/A]" || row[6] == "[Not Supported]"
		if noMemoryOfItsOwn && !g.Partitioned {
			g.Unified, g.BusPercent = true, nil
		}
		gpus = append(gpus, g)
	}
	return gpus
}

func addProcesses(gpus []sample.GPU, out string) {
	for _, row := range rows(out, smiProcessFields) {
		pid, err := strconv.ParseUint(row[1], 10, 31)
		for i := range gpus {
			if err == nil && gpus[i].Device == row[0] {
				gpus[i].Processes = append(gpus[i].Processes, sample.GPUProcess{PID: int(pid), Bytes: mebibytes(row[2])})
			}
		}
	}
}

// figure is nil for "[N/A]", "[Not Supported]" and the like.
func figure(text string) *float64 {
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(v) || v < 0 || v > 1e12 {
		return nil
	}
	return &v
}

func mebibytes(text string) *int64 {
	if v := figure(text); v != nil {
		return new(int64(*v) << 20)
	}
	return nil
}
