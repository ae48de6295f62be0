package cuda

import (
	_ "embed"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	//go:embed kernels_50.ptx
	ptx50 string
	//go:embed kernels_90.ptx
	ptx90 string
)

// Info describes a GPU. A figure that the driver does not give is zero.
type Info struct {
	Name string
	// UUID is written as nvidia-smi writes it.
	UUID         string
	Major, Minor int
	SMs          int
	L2Bytes      int64
	BusBits      int
	ClockKHz     int
	// Integrated is set where the GPU shares the CPU's memory.
	Integrated bool
}

// TheoreticalGBs is the data sheet's figure, or zero. The clock of an integrated
// GPU's memory is not reported in a way that gives it.
func (i Info) TheoreticalGBs() float64 {
	if i.Integrated {
		return 0
	}
	return 2 * float64(i.ClockKHz) * 1e3 * float64(i.BusBits) / 8 / 1e9
}

// Device is an open GPU. It must stay on the goroutine that opened it.
//
// The first failure sticks: later steps do nothing, and the exported methods
// return it.
type Device struct {
	Info
	// Alive, if set, is called whenever the GPU has finished some work.
	Alive func()

	driver *driver
	id     int32
	err    error

	fill, read, step, copy handle
	stream, start, end     handle

	// The buffers: what is measured, what is read to flush L2, and one word for sums.
	data, flush, total address
	flushBytes         int64
}

// Open makes a context on the GPU with that UUID or, with none, at that ordinal.
func Open(uuid string, ordinal int) (*Device, error) {
	runtime.LockOSThread() // a context is current on one thread
	drv, err := loadDriver()
	if err != nil {
		return nil, err
	}
	d := &Device{driver: drv}
	if err := d.find(uuid, ordinal); err != nil {
		return nil, err
	}
	d.describe()
	if d.err == nil && d.Major < 5 {
		return nil, fmt.Errorf("%s is too old (compute capability %d.%d, 5.0 is needed): pass --bandwidth", d.Name, d.Major, d.Minor)
	}
	d.prepare()
	return d, d.err
}

// Close destroys the context, and with it all that was allocated.
func (d *Device) Close() { d.driver.releaseContext(d.id) }

// ok records a call's failure, and reports whether all is still well.
func (d *Device) ok(call string, r result) bool {
	if d.err == nil {
		d.err = d.driver.check(call, r)
	}
	return d.err == nil
}

func (d *Device) find(uuid string, ordinal int) error {
	var count int32
	d.ok("cuDeviceGetCount", d.driver.deviceCount(&count))
	for i := range count {
		var b [16]byte
		if !d.ok("cuDeviceGet", d.driver.deviceGet(&d.id, i)) {
			break
		}
		if !d.ok("cuDeviceGetUuid", d.driver.deviceUUID(&b, d.id)) {
			break
		}
		d.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		byOrdinal := uuid == "" && int(i) == ordinal
		if strings.EqualFold(d.UUID, uuid) || byOrdinal {
			return nil
		}
	}
	if d.err != nil {
		return d.err
	}
	return fmt.Errorf("it is not among the %d that the NVIDIA driver offers: see nvidia-smi -L", count)
}

func (d *Device) describe() {
	var name [256]byte
	d.ok("cuDeviceGetName", d.driver.deviceName(&name[0], int32(len(name)), d.id))
	d.Name = unix.ByteSliceToString(name[:])
	// Newer drivers may drop an attribute that only informs.
	get := func(attribute int32, needed bool) int {
		var v int32
		if r := d.driver.attribute(&v, attribute, d.id); needed {
			d.ok("cuDeviceGetAttribute", r)
		}
		return int(v)
	}
	d.Major, d.Minor = get(attributeMajor, true), get(attributeMinor, true)
	d.SMs, d.L2Bytes = get(attributeSMs, true), int64(get(attributeL2, true))
	d.BusBits, d.ClockKHz = get(attributeBusWidth, false), get(attributeMemoryClock, false)
	d.Integrated = get(attributeIntegrated, false) != 0
}

func (d *Device) prepare() {
	drv := d.driver
	var context, module handle
	if d.err != nil || !d.ok("cuDevicePrimaryCtxRetain", drv.retainContext(&context, d.id)) ||
		!d.ok("cuCtxSetCurrent", drv.setContext(context)) {
		return
	}
	// A context reserves a stack for every thread that could run, which is much
	// of its size. These kernels use none.
	if drv.setLimit != nil {
		drv.setLimit(limitStackSize, 0)
	}
	ptx := ptx50
	if d.Major >= 9 {
		ptx = ptx90
	}
	_ = d.ok("cuModuleLoadData", drv.loadModule(&module, ptx)) &&
		d.ok("cuModuleGetFunction", drv.function(&d.fill, module, "fill_tiles")) &&
		d.ok("cuModuleGetFunction", drv.function(&d.read, module, "read_tiles")) &&
		d.ok("cuModuleGetFunction", drv.function(&d.step, module, "read_step")) &&
		d.ok("cuModuleGetFunction", drv.function(&d.copy, module, "copy_tiles")) &&
		d.ok("cuStreamCreate", drv.createStream(&d.stream, streamNonBlocking)) &&
		d.ok("cuEventCreate", drv.createEvent(&d.start, 0)) &&
		d.ok("cuEventCreate", drv.createEvent(&d.end, 0))
}

// Free is the memory that is left now that the context exists.
func (d *Device) Free() (int64, error) {
	var free, total uint64
	d.ok("cuMemGetInfo", d.driver.memoryInfo(&free, &total))
	return int64(free), d.err
}

// HasPDL reports whether a graph's kernels can use programmatic dependent launch.
func (d *Device) HasPDL() bool { return d.Major >= 9 && d.driver.version >= graphsWithPDL }
