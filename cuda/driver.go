// Package cuda measures an NVIDIA GPU's memory bandwidth. Its kernels are embedded
// as PTX and run through the driver, so it needs no toolkit.
//
// A driver can hang or crash its caller, and keeps its memory until the process
// ends: call Open only in a process started for it.
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"

	"llmtop/internal/probe/dynlib"
)

const library = "libcuda.so.1"

// Values from cuda.h.
const (
	attributeSMs         = 16
	attributeIntegrated  = 18
	attributeMemoryClock = 36
	attributeBusWidth    = 37
	attributeL2          = 38
	attributeMajor       = 75
	attributeMinor       = 76

	limitStackSize     = 0
	streamNonBlocking  = 1
	captureThreadLocal = 1
	dependentLaunch    = 6 // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION

	oldestDriver     = 12000
	graphsWithPDL    = 12030
	errorOutOfMemory = 2
)

const upgrade = "llmtop needs NVIDIA driver 525 or later"

// advice is the way out of the errors that users meet, by CUresult.
var advice = map[result]string{
	errorOutOfMemory: "the GPU's memory is full: unload a model and measure again",
	34:               "the library found is the toolkit's stub: take its folder out of LD_LIBRARY_PATH",
	46:               "the GPU is in exclusive mode and another process holds it",
	100:              "the driver finds no GPU; --device cpu measures RAM",
	221:              "the driver's PTX compiler, libnvidia-ptxjitcompiler, is not installed",
	222:              upgrade,
	223:              "unset CUDA_DISABLE_PTX_JIT",
	802:              "start nvidia-fabricmanager",
	803:              "the driver's library and kernel module differ: reboot after an upgrade",
	804:              "the driver's library and kernel module differ: reboot after an upgrade",
}

type (
	result int32
	// handle is a context, module, function, stream, event or graph.
	handle uintptr
	// address is in the GPU's memory.
	address uint64
)

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	_           structs.HostLayout
	grid, block [3]uint32
	sharedBytes uint32
	stream      handle
	attributes  *launchAttribute
	count       uint32
}

// launchAttribute is CUlaunchAttribute, for values that are one int.
type launchAttribute struct {
	_     structs.HostLayout
	id    uint64 // an enum and its padding
	value int32
	_     [60]byte
}

// driver is the part of the driver API in use.
type driver struct {
	version int32

	errorName      func(result, **byte) result
	initialise     func(flags uint32) result
	deviceCount    func(*int32) result
	deviceGet      func(device *int32, ordinal int32) result
	deviceName     func(name *byte, size, device int32) result
	deviceUUID     func(uuid *[16]byte, device int32) result
	attribute      func(value *int32, attribute, device int32) result
	retainContext  func(context *handle, device int32) result
	releaseContext func(device int32) result
	setContext     func(handle) result
	setLimit       func(limit int32, value uint64) result
	loadModule     func(module *handle, ptx string) result
	function       func(function *handle, module handle, name string) result
	memoryInfo     func(free, total *uint64) result
	allocate       func(at *address, bytes uint64) result
	copyToHost     func(to *uint32, from address, bytes uint64) result
	createStream   func(stream *handle, flags uint32) result
	syncStream     func(handle) result
	createEvent    func(event *handle, flags uint32) result
	recordEvent    func(event, stream handle) result
	elapsed        func(ms *float32, start, end handle) result
	launch         func(config *launchConfig, function handle, parameters, extra *unsafe.Pointer) result
	beginCapture   func(stream handle, mode int32) result
	endCapture     func(stream handle, graph *handle) result
	instantiate    func(executable *handle, graph handle, flags uint64) result
	launchGraph    func(executable, stream handle) result
}

// Installed reports whether there is a driver library, working or not.
func Installed() bool {
	_, err := dynlib.Open(library)
	return err == nil
}

func loadDriver() (*driver, error) {
	lib, err := dynlib.Open(library)
	switch {
	case runtime.GOOS != "linux":
		return nil, errors.New("GPUs can be measured only on Linux; --device cpu measures RAM")
	case errors.Is(err, dynlib.ErrUnsupported):
		return nil, errors.New("the static build cannot load the NVIDIA driver: measure once with the standard build, or pass --bandwidth")
	case err != nil:
		return nil, fmt.Errorf("no NVIDIA driver (%w): install one, or measure RAM with --device cpu", err)
	}
	d := &driver{}
	var version func(*int32) result
	if dynlib.Bind(lib, "cuDriverGetVersion", &version) && version(&d.version) == 0 && d.version < oldestDriver {
		return nil, fmt.Errorf("the NVIDIA driver is too old (CUDA %d.%d): %s", d.version/1000, d.version%1000/10, upgrade)
	}
	d.bind(lib)
	if len(lib.Missing) > 0 {
		return nil, fmt.Errorf("the NVIDIA driver has no %s: %s", lib.Missing[0], upgrade)
	}
	return d, d.check("cuInit", d.initialise(0))
}

// bind uses the names that cuda.h 12.0 maps its calls to, which later drivers keep.
func (d *driver) bind(lib *dynlib.Library) {
	dynlib.Bind(lib, "cuGetErrorName", &d.errorName)
	dynlib.Bind(lib, "cuCtxSetLimit", &d.setLimit)
	dynlib.Need(lib, "cuInit", &d.initialise)
	dynlib.Need(lib, "cuDeviceGetCount", &d.deviceCount)
	dynlib.Need(lib, "cuDeviceGet", &d.deviceGet)
	dynlib.Need(lib, "cuDeviceGetName", &d.deviceName)
	if !dynlib.Bind(lib, "cuDeviceGetUuid_v2", &d.deviceUUID) {
		dynlib.Need(lib, "cuDeviceGetUuid", &d.deviceUUID)
	}
	dynlib.Need(lib, "cuDeviceGetAttribute", &d.attribute)
	dynlib.Need(lib, "cuDevicePrimaryCtxRetain", &d.retainContext)
	dynlib.Need(lib, "cuDevicePrimaryCtxRelease_v2", &d.releaseContext)
	dynlib.Need(lib, "cuCtxSetCurrent", &d.setContext)
	dynlib.Need(lib, "cuModuleLoadData", &d.loadModule)
	dynlib.Need(lib, "cuModuleGetFunction", &d.function)
	dynlib.Need(lib, "cuMemGetInfo_v2", &d.memoryInfo)
	dynlib.Need(lib, "cuMemAlloc_v2", &d.allocate)
	dynlib.Need(lib, "cuMemcpyDtoH_v2", &d.copyToHost)
	dynlib.Need(lib, "cuStreamCreate", &d.createStream)
	dynlib.Need(lib, "cuStreamSynchronize", &d.syncStream)
	dynlib.Need(lib, "cuEventCreate", &d.createEvent)
	dynlib.Need(lib, "cuEventRecord", &d.recordEvent)
	dynlib.Need(lib, "cuEventElapsedTime", &d.elapsed)
	dynlib.Need(lib, "cuLaunchKernelEx", &d.launch)
	dynlib.Need(lib, "cuStreamBeginCapture_v2", &d.beginCapture)
	dynlib.Need(lib, "cuStreamEndCapture", &d.endCapture)
	dynlib.Need(lib, "cuGraphInstantiateWithFlags", &d.instantiate)
	dynlib.Need(lib, "cuGraphLaunch", &d.launchGraph)
}

func (d *driver) check(call string, r result) error {
	if r == 0 {
		return nil
	}
	name := fmt.Sprintf("error %d", r)
	if d.errorName != nil {
		var text *byte
		if d.errorName(r, &text) == 0 && text != nil {
			name = unix.BytePtrToString(text)
		}
	}
	if way, ok := advice[r]; ok {
		return fmt.Errorf("%s (%s: %s)", way, call, name)
	}
	return fmt.Errorf("the NVIDIA driver failed (%s: %s)", call, name)
}
