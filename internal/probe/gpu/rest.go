package gpu

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	// readFor is how long a GPU is read after a sign that it may be put to use.
	readFor = 10 * time.Second
	// restFor is longer than any driver waits before it powers an idle GPU down.
	restFor = 30 * time.Second
	// longestRead bounds how long llmtop alone can keep a GPU awake.
	longestRead = 30 * time.Minute

	// leastHeld is more than a program takes by opening a GPU, as Vulkan's do with every one.
	leastHeld = 32 << 20
	// leastBusyPercent is the load from which a GPU is at work for someone.
	leastBusyPercent = 10
	// alwaysAwakePercent is the same for a GPU that tells only how long it was awake.
	alwaysAwakePercent = 90
)

// rest decides when to leave a GPU unread, so that it can power down.
//
// Nothing tells whether another program would keep it awake anyway, so rest tries:
// it stops reading for a while. If the GPU stays awake all the same, reading costs
// nothing, and goes on for twice as long as before the last try.
type rest struct {
	watched   []int
	readUntil time.Time
	// span is how long it was read before the current try; zero once it has slept.
	span time.Duration
}

// powerState is what the kernel says of a GPU's runtime power management.
type powerState struct{ canSleep, asleep bool }

// readPowerState does not wake the device.
func readPowerState(device folder) powerState {
	if device.text("power/control") != "auto" {
		return powerState{}
	}
	return powerState{canSleep: true, asleep: device.text("power/runtime_status") == "suspended"}
}

// drivesDisplay reports whether a screen keeps the device awake.
func drivesDisplay(device folder) bool {
	connectors := device.glob("drm/card*/card*-*")
	return slices.ContainsFunc(connectors, func(c folder) bool { return c.text("enabled") == "enabled" })
}

// shouldRead is asked before each reading.
func (r *rest) shouldRead(q query, power powerState) bool {
	newProcess := slices.ContainsFunc(q.watched, func(pid int) bool { return !slices.Contains(r.watched, pid) })
	r.watched = q.watched
	switch {
	case power.asleep:
		r.span = 0
		return false
	case !power.canSleep || !q.mayRest:
		return true
	case r.span == 0: // it has woken, or this is the first reading
		r.span = readFor
		r.extend(q.now, readFor)
	case newProcess:
		r.extend(q.now, readFor)
	case q.now.Sub(r.readUntil) >= restFor:
		r.span = min(max(2*r.span, time.Minute), longestRead)
		r.extend(q.now, r.span)
	}
	return q.now.Before(r.readUntil)
}

// saw takes a reading into account.
func (r *rest) saw(q query, g *sample.GPU) {
	if inUse(g, q.watched) {
		r.span = readFor
		r.readUntil = q.now.Add(readFor)
	}
}

func (r *rest) extend(now time.Time, by time.Duration) {
	until := now.Add(by)
	if until.After(r.readUntil) {
		r.readUntil = until
	}
}

// inUse reports whether a GPU is at work, or may hold a watched server's model.
func inUse(g *sample.GPU, watched []int) bool {
	busyFrom := float64(leastBusyPercent)
	if g.BusyIsAwake { // reading it wakes it for a part of the time
		busyFrom = alwaysAwakePercent
	}
	busy := maybe.Value(g.BusyPercent) >= busyFrom
	// Where the servers cannot be seen on it, only its memory tells of them.
	const leastModel = 256 << 20
	mayHoldModel := len(g.ClosedPIDs) > 0 && maybe.Value(g.MemoryUsed) >= leastModel
	if busy || mayHoldModel {
		return true
	}
	return slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool {
		large := p.Bytes == nil || *p.Bytes >= leastHeld
		computes := !p.Graphics || slices.Contains(watched, p.PID)
		return large && computes
	})
}

// atRest keeps of a reading what does not change.
func atRest(g sample.GPU) sample.GPU {
	return sample.GPU{
		Index: g.Index, Name: g.Name, Maker: g.Maker, Driver: g.Driver, Device: g.Device, PCI: g.PCI, RenderNode: g.RenderNode,
		Partitioned: g.Partitioned, Unified: g.Unified, MemoryTotal: g.MemoryTotal, CarveOut: g.CarveOut,
		PowerLimitWatts: g.PowerLimitWatts, DatasheetGBs: g.DatasheetGBs, Resting: true,
	}
}
