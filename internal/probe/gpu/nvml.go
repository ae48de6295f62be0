package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"

	"llmtop/internal/probe/dynlib"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Values from nvml.h.
const (
	success          = 0
	notSupported     = 3
	noPermission     = 4
	insufficientSize = 7
	driverNotLoaded  = 9

	clockMemory = 2
)

var nvmlProblems = map[status]string{
	noPermission:    "no permission to use the NVIDIA driver: check the group of /dev/nvidia*",
	driverNotLoaded: "the NVIDIA driver is installed but not loaded",
	15:              "an NVIDIA GPU has fallen off the bus: see dmesg",
	16:              "an NVIDIA GPU needs a reset",
	18:              "the NVIDIA driver's library and kernel module differ: reboot after an upgrade",
}

type (
	status int32
	device uintptr
)

func (s status) err() error {
	if problem, ok := nvmlProblems[s]; ok {
		return errors.New(problem)
	}
	return fmt.Errorf("the NVIDIA driver fails with NVML error %d: see nvidia-smi", s)
}

// memory is nvmlMemory_v2_t, whose used bytes are those that nvidia-smi shows.
type memory struct {
	_                           structs.HostLayout
	version                     uint32
	total, reserved, free, used uint64
}

// process is nvmlProcessInfo_v2_t.
type process struct {
	_     structs.HostLayout
	pid   uint32
	bytes uint64
	_     [2]uint32
}

type lister func(d device, count *uint32, list *process) status

// nvml calls NVIDIA's management library. A function that an older driver lacks is nil.
type nvml struct {
	ready bool
	// known holds what never changes of each device.
	known map[device]sample.GPU

	initialise, shutdown        func() status
	count                       func(*uint32) status
	handle                      func(index uint32, d *device) status
	name, uuid                  func(d device, text *byte, size uint32) status
	utilisation                 func(d device, gpuAndBus *[2]uint32) status
	memory                      func(device, *memory) status
	oldMemory                   func(d device, totalFreeUsed *[3]uint64) status
	milliwatts, limitMilliwatts func(device, *uint32) status
	busBits                     func(device, *uint32) status
	temperature, maxClock       func(d device, which uint32, value *uint32) status
	throttleReasons             func(device, *uint64) status
	migMode                     func(d device, now, pending *uint32) status
	computeUsers, graphicsUsers lister
}

// loadNVML returns nil where there is no usable library.
func loadNVML(library string) *nvml {
	lib, err := dynlib.Open(library)
	if err != nil {
		return nil
	}
	n := &nvml{known: map[device]sample.GPU{}}
	dynlib.Need(lib, "nvmlInit_v2", &n.initialise)
	dynlib.Need(lib, "nvmlDeviceGetCount_v2", &n.count)
	dynlib.Need(lib, "nvmlDeviceGetHandleByIndex_v2", &n.handle)
	dynlib.Need(lib, "nvmlDeviceGetName", &n.name)
	dynlib.Bind(lib, "nvmlShutdown", &n.shutdown)
	dynlib.Bind(lib, "nvmlDeviceGetEnforcedPowerLimit", &n.limitMilliwatts)
	dynlib.Bind(lib, "nvmlDeviceGetUUID", &n.uuid)
	dynlib.Bind(lib, "nvmlDeviceGetUtilizationRates", &n.utilisation)
	dynlib.Bind(lib, "nvmlDeviceGetMemoryInfo_v2", &n.memory)
	dynlib.Bind(lib, "nvmlDeviceGetMemoryInfo", &n.oldMemory)
	dynlib.Bind(lib, "nvmlDeviceGetPowerUsage", &n.milliwatts)
	dynlib.Bind(lib, "nvmlDeviceGetTemperature", &n.temperature)
	dynlib.Bind(lib, "nvmlDeviceGetMemoryBusWidth", &n.busBits)
	dynlib.Bind(lib, "nvmlDeviceGetMaxClockInfo", &n.maxClock)
	dynlib.Bind(lib, "nvmlDeviceGetMigMode", &n.migMode)
	// Of the two names of each, the later one wins.
	dynlib.Bind(lib, "nvmlDeviceGetCurrentClocksThrottleReasons", &n.throttleReasons)
	dynlib.Bind(lib, "nvmlDeviceGetCurrentClocksEventReasons", &n.throttleReasons)
	// In early 535 drivers, _v3 writes longer entries than its header now says.
	for _, version := range []string{"_v3", "_v2"} {
		dynlib.Bind(lib, "nvmlDeviceGetComputeRunningProcesses"+version, &n.computeUsers)
		dynlib.Bind(lib, "nvmlDeviceGetGraphicsRunningProcesses"+version, &n.graphicsUsers)
	}
	if len(lib.Missing) > 0 {
		return nil
	}
	return n
}

// read gives the devices that answer, and the last failure.
func (n *nvml) read() (gpus []sample.GPU, err error) {
	if !n.ready {
		if s := n.initialise(); s != success {
			return nil, s.err()
		}
		n.ready = true
	}
	var count uint32
	if s := n.count(&count); s != success {
		return nil, s.err()
	}
	var withheld error
	for i := range count {
		var d device
		var g sample.GPU
		s := n.handle(i, &d)
		if s == noPermission { // a job or container is often given only some
			withheld = s.err()
			continue
		}
		if s == success {
			g, s = n.readDevice(d)
		}
		if s != success {
			err = fmt.Errorf("GPU %d: %w", i, s.err())
			continue
		}
		g.Index = int(i)
		gpus = append(gpus, g)
	}
	if len(gpus) == 0 {
		err = cmp.Or(err, withheld)
	}
	return gpus, err
}

// shutDown closes the driver's devices, so that they can power down. The next read opens them again.
func (n *nvml) shutDown() {
	if n.ready && n.shutdown != nil {
		n.shutdown()
		n.ready = false
		clear(n.known)
	}
}

func (n *nvml) readDevice(d device) (sample.GPU, status) {
	g, known := n.known[d]
	if !known {
		g = n.describe(d)
		n.known[d] = g
	}
	var v, pending uint32
	g.Partitioned = n.migMode != nil && n.migMode(d, &v, &pending) == success && v == 1
	switch s := n.readMemory(d, &g); {
	case s == notSupported:
		g.Unified = !g.Partitioned
	case s != success && !g.Partitioned:
		return g, s
	}
	if g.Unified || g.Partitioned {
		g.DatasheetGBs = nil
	}
	var rates [2]uint32
	if n.utilisation != nil && n.utilisation(d, &rates) == success {
		g.BusyPercent = new(float64(rates[0]))
		if !g.Unified { // where it reads 0 under any load
			g.BusPercent = new(float64(rates[1]))
		}
	}
	if n.milliwatts != nil && n.milliwatts(d, &v) == success {
		g.PowerWatts = new(float64(v) / 1000)
	}
	if n.limitMilliwatts != nil && n.limitMilliwatts(d, &v) == success {
		g.PowerLimitWatts = new(float64(v) / 1000)
	}
	if n.temperature != nil && n.temperature(d, 0, &v) == success {
		g.TemperatureC = new(float64(v))
	}
	var reasons uint64
	if n.throttleReasons != nil && n.throttleReasons(d, &reasons) == success {
		g.Throttled = nvidiaThrottle(reasons)
	}
	g.Processes = n.computeUsers.list(d)
	for _, p := range n.graphicsUsers.list(d) {
		if !slices.ContainsFunc(g.Processes, func(q sample.GPUProcess) bool { return q.PID == p.PID }) {
			p.Graphics = true
			g.Processes = append(g.Processes, p)
		}
	}
	return g, success
}

func (n *nvml) describe(d device) sample.GPU {
	g := sample.GPU{Maker: sample.NVIDIA, Name: "NVIDIA GPU"}
	var raw [96]byte
	if n.name(d, &raw[0], uint32(len(raw))) == success {
		g.Name = text.Clean(unix.ByteSliceToString(raw[:]))
	}
	g.Device = g.Name
	if n.uuid != nil && n.uuid(d, &raw[0], uint32(len(raw))) == success {
		g.Device = text.Clean(unix.ByteSliceToString(raw[:]))
	}
	var bits, mhz uint32
	if n.busBits != nil && n.maxClock != nil && n.busBits(d, &bits) == success && n.maxClock(d, clockMemory, &mhz) == success && bits > 0 && mhz > 0 {
		g.DatasheetGBs = new(2 * float64(mhz) * float64(bits) / 8 / 1000)
	}
	return g
}

func (n *nvml) readMemory(d device, g *sample.GPU) status {
	m := memory{version: uint32(unsafe.Sizeof(memory{})) | 2<<24}
	if n.memory == nil || n.memory(d, &m) != success {
		if n.oldMemory == nil {
			return success
		}
		var old [3]uint64
		if s := n.oldMemory(d, &old); s != success {
			return s
		}
		m.total, m.free, m.used = old[0], old[1], old[2]
	}
	g.MemoryTotal, g.MemoryFree, g.MemoryUsed = new(int64(m.total)), new(int64(m.free)), new(int64(m.used))
	return success
}

func (l lister) list(d device) []sample.GPUProcess {
	if l == nil {
		return nil
	}
	var found []process
	count, s := uint32(0), status(insufficientSize)
	for try := 0; s == insufficientSize && try < 3; try++ {
		count = min(count, 1<<16) + 32 // more may start meanwhile
		found = make([]process, count)
		s = l(d, &count, &found[0])
	}
	if s != success {
		return nil
	}
	var list []sample.GPUProcess
	for _, p := range found[:min(int(count), len(found))] {
		entry := sample.GPUProcess{PID: int(p.pid)}
		if p.bytes > 0 && p.bytes <= math.MaxInt64 { // all ones under WSL
			entry.Bytes = new(int64(p.bytes))
		}
		list = append(list, entry)
	}
	return list
}
