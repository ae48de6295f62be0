package gpu

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"llmtop/internal/sample"
)

// gb10GBs is the bandwidth of DGX Spark's memory, which its driver does not give.
const gb10GBs = 273

// nvidia reads the GPUs of NVIDIA's own driver.
type nvidia struct {
	root    folder
	library string

	// Either of these is the way to the driver. Both are missing where there is none.
	nvml    *nvml
	smiPath string
	// refusal is why the last try found no GPU, if there was a reason. It stands until retryAt.
	refusal error
	retryAt time.Time

	// sleepers are the devices' folders, if all of them can power down: the library
	// keeps either all or none awake.
	sleepers   []folder
	surveyedAt time.Time
	rest       rest
	resting    []sample.GPU
}

func (n *nvidia) read(ctx context.Context, q query) ([]sample.GPU, error) {
	if q.now.Before(n.retryAt) {
		return nil, n.refusal
	}
	// Only the driver knows what GPUs there are, so the first reading is always made.
	due := n.rest.shouldRead(q, n.powerState(q.now))
	if !due && q.mayRest && len(n.resting) > 0 {
		if n.nvml != nil {
			n.nvml.shutDown()
		}
		return n.resting, nil
	}
	gpus, err := n.ask(ctx)
	if len(gpus) == 0 {
		n.refusal, n.retryAt = err, q.now.Add(searchEvery)
	}
	n.resting = nil
	for i := range gpus {
		g := &gpus[i]
		if g.Unified && strings.Contains(g.Name, "GB10") {
			g.DatasheetGBs = new(float64(gb10GBs))
		}
		n.rest.saw(q, g)
		n.resting = append(n.resting, atRest(*g))
	}
	return gpus, err
}

func (n *nvidia) ask(ctx context.Context) ([]sample.GPU, error) {
	if n.nvml == nil && n.smiPath == "" {
		n.nvml = loadNVML(n.library)
	}
	if n.nvml != nil {
		return n.nvml.read()
	}
	if n.smiPath == "" {
		n.smiPath, _ = exec.LookPath("nvidia-smi")
	}
	if n.smiPath == "" {
		return nil, nil
	}
	// It may take longer than one reading waits, as it can have to wake the driver.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), smiPatience)
	defer cancel()
	return readSMI(ctx, n.smiPath)
}

func (n *nvidia) powerState(now time.Time) powerState {
	if now.Sub(n.surveyedAt) >= searchEvery {
		n.surveyedAt, n.sleepers = now, n.findSleepers()
	}
	if len(n.sleepers) == 0 {
		return powerState{}
	}
	all := powerState{canSleep: true, asleep: true}
	for _, device := range n.sleepers {
		state := readPowerState(device)
		all.canSleep = all.canSleep && state.canSleep
		all.asleep = all.asleep && state.asleep
	}
	return all
}

func (n *nvidia) findSleepers() []folder {
	devices := n.root.glob("sys/bus/pci/drivers/nvidia/*:*")
	for _, device := range devices {
		// Distributions allow runtime power management also where the driver has none.
		report := n.root.text("proc/driver/nvidia/gpus/" + device.base() + "/power")
		support := valueOf(report, "Runtime D3 status:")
		unsupported := strings.HasPrefix(support, "Disabled") || strings.HasPrefix(support, "Not supported")
		if unsupported || drivesDisplay(device) {
			return nil
		}
	}
	return devices
}

// nvidiaThrottle names the gravest of NVIDIA's reasons for holding clocks down.
// Idling and clocks that the user set are none.
func nvidiaThrottle(reasons uint64) string {
	const powerCap, slowdown, softThermal, hardThermal, powerBrake = 0x4, 0x8, 0x20, 0x40, 0x80
	switch {
	case reasons&(softThermal|hardThermal) != 0:
		return sample.ThrottledByHeat
	case reasons&(slowdown|powerBrake) != 0:
		return sample.ThrottledByHardware
	case reasons&powerCap != 0:
		return sample.ThrottledByPower
	}
	return ""
}
