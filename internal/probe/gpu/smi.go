package gpu

import (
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
)

const smiPatience = 20 * time.Second

// The name comes last, as it may hold a comma.
const smiFields = "index,uuid,utilization.gpu,utilization.memory,memory.used,memory.free,memory.total," +
	"power.draw,temperature.gpu,clocks_throttle_reasons.active,mig.mode.current,name"

func readSMI(ctx context.Context, path string) ([]sample.GPU, error) {
	rows, err := query(ctx, path, "--query-gpu=", smiFields)
	var gpus []sample.GPU
	for _, row := range rows {
		index, err := strconv.Atoi(row[0])
		if err != nil {
			continue
		}
		reasons, _ := strconv.ParseUint(row[9], 0, 64)
		g := sample.GPU{
			Index: index, Maker: sample.NVIDIA, Device: row[1], Name: row[11],
			BusyPercent: figure(row[2]), BusPercent: figure(row[3]),
			MemoryUsed: mebibytes(row[4]), MemoryFree: mebibytes(row[5]), MemoryTotal: mebibytes(row[6]),
			PowerWatts: figure(row[7]), TemperatureC: figure(row[8]),
			Throttled: throttled(reasons), Partitioned: row[10] == "Enabled",
		}
		if !g.Partitioned && (row[6] == "[N/A]" || row[6] == "[Not Supported]") {
			g.Unified, g.BusPercent = true, nil
		}
		gpus = append(gpus, g)
	}
	if len(gpus) == 0 {
		if err == nil {
			err = errors.New("nvidia-smi lists no GPU")
		}
		return nil, err
	}
	rows, _ = query(ctx, path, "--query-compute-apps=", "gpu_uuid,pid,used_gpu_memory") // the devices' figures stand without
	for _, row := range rows {
		pid, err := strconv.Atoi(row[1])
		for i := range gpus {
			if err == nil && gpus[i].Device == row[0] {
				gpus[i].Processes = append(gpus[i].Processes, sample.GPUProcess{PID: pid, Bytes: mebibytes(row[2])})
			}
		}
	}
	return gpus, err
}

// query returns the lines that have all the fields, also when some GPU made nvidia-smi fail.
func query(ctx context.Context, path, flag, fields string) ([][]string, error) {
	out, err := child.Output(ctx, 1<<20, path, flag+fields, "--format=csv,noheader,nounits")
	want := strings.Count(fields, ",") + 1
	var rows [][]string
	for line := range strings.Lines(string(out)) {
		row := strings.SplitN(line, ",", want)
		for i := range row {
			row[i] = sample.Clean(row[i])
		}
		if len(row) == want {
			rows = append(rows, row)
		} else if _, exited := errors.AsType[*exec.ExitError](err); exited && row[0] != "" {
			err = fmt.Errorf("nvidia-smi: %s", sample.Clean(line)) // its first complaint, which it makes on stdout
		}
	}
	return rows, err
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
