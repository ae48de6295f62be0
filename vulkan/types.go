package vulkan

import (
	"structs"
	"unsafe"
)

// The structures and values of vulkan_core.h that are in use. Fields that stay zero have no name.

type (
	result int32
	// handle is any of Vulkan's objects.
	handle uintptr
)

// VkStructureType.
const (
	typeApplication      = 0
	typeInstance         = 1
	typeQueue            = 2
	typeDevice           = 3
	typeSubmit           = 4
	typeMemory           = 5
	typeQueryPool        = 11
	typeBuffer           = 12
	typeShader           = 16
	typeStage            = 18
	typePipeline         = 29
	typePipelineLayout   = 30
	typeSetLayout        = 32
	typeDescriptorPool   = 33
	typeSet              = 34
	typeWriteSet         = 35
	typeCommandPool      = 39
	typeCommandBuffer    = 40
	typeBegin            = 42
	typeBarrier          = 46
	typeProperties       = 1000059001
	typeMemoryProperties = 1000059006
	typeIDProperties     = 1000071004
	typePCIProperties    = 1000212000
	typeBudgetProperties = 1000237000
	typeDRMProperties    = 1000353000
)

const (
	version11 = 1<<22 | 1<<12

	deviceIntegrated = 1
	deviceCPU        = 4
	queueCompute     = 0x2

	memoryDeviceLocal  = 0x1
	memoryHostCoherent = 0x2 | 0x4 // and visible
	usageStorage       = 0x20
	wholeSize          = ^uint64(0)

	descriptorStorage = 7
	shaderCompute     = 0x20
	bindCompute       = 1
	poolResetBuffers  = 0x2
	queryTimestamp    = 2
	query64AndWait    = 0x1 | 0x2

	stageCompute = 0x800
	stageBottom  = 0x2000
	stageHost    = 0x4000

	accessShaderRead  = 0x20
	accessShaderWrite = 0x40
	accessHostRead    = 0x2000
)

// header begins most structures.
type header struct {
	_    structs.HostLayout
	kind uint32
	next *header
}

// chain puts another structure on the list that h begins.
func (h *header) chain(other *header) { other.next, h.next = h.next, other }

type applicationInfo struct {
	header
	name       *byte
	_          uint32
	_          *byte
	_          uint32
	apiVersion uint32
}

type instanceInfo struct {
	header
	_           uint32
	application *applicationInfo
	_           [4]uintptr // layers and extensions
}

type extension struct {
	_    structs.HostLayout
	name [256]byte
	_    uint32
}

// properties is VkPhysicalDeviceProperties2.
type properties struct {
	header
	apiVersion uint32
	_          [3]uint32
	deviceType uint32
	name       [256]byte
	_          [20]byte
	// VkPhysicalDeviceLimits, and then VkPhysicalDeviceSparseProperties.
	_               [28]byte
	maxStorageRange uint32
	_               [200]byte
	maxGroupThreads uint32
	_               [188]byte
	tickNanoseconds float32
	_               [100]byte
}

type idProperties struct {
	header
	uuid [16]byte
	_    [32]byte
}

type pciProperties struct {
	header
	domain, bus, device, function uint32
}

type drmProperties struct {
	header
	_, hasRender uint32
	_            [3]int64
	renderMinor  int64
}

// memoryProperties is VkPhysicalDeviceMemoryProperties2.
type memoryProperties struct {
	header
	typeCount uint32
	types     [32]struct{ flags, heap uint32 }
	_         uint32
	heaps     [16]struct {
		size uint64
		_    uint32
	}
}

type budgetProperties struct {
	header
	budget, usage [16]uint64
}

type queueFamily struct {
	_             structs.HostLayout
	flags, _      uint32
	timestampBits uint32
	_             [3]uint32
}

type queueInfo struct {
	header
	_, family, count uint32
	priorities       *float32
}

type deviceInfo struct {
	header
	_, queueCount uint32
	queues        *queueInfo
	_             [5]uintptr // layers, extensions and features
}

type bufferInfo struct {
	header
	_        uint32
	size     uint64
	usage, _ uint32
	_        [2]uintptr
}

type memoryNeeds struct {
	_       structs.HostLayout
	size, _ uint64
	types   uint32
}

type memoryInfo struct {
	header
	size       uint64
	memoryType uint32
}

type shaderInfo struct {
	header
	_    uint32
	size uint64
	code *uint32
}

type binding struct {
	_                           structs.HostLayout
	number, kind, count, stages uint32
	_                           uintptr
}

type setLayoutInfo struct {
	header
	_, count uint32
	bindings *binding
}

type pushRange struct {
	_               structs.HostLayout
	stages, _, size uint32
}

type pipelineLayoutInfo struct {
	header
	_, setCount uint32
	sets        *handle
	rangeCount  uint32
	ranges      *pushRange
}

type constantEntry struct {
	_    structs.HostLayout
	_, _ uint32 // the first constant, at the start of the data
	size uint64
}

type constants struct {
	_       structs.HostLayout
	count   uint32
	entries *constantEntry
	size    uint64
	data    *uint32
}

type stageInfo struct {
	header
	_, stage  uint32
	shader    handle
	entry     *byte
	constants *constants
}

type pipelineInfo struct {
	header
	_      uint32
	stage  stageInfo
	layout handle
	_      [2]uintptr
}

type poolSize struct {
	_           structs.HostLayout
	kind, count uint32
}

type descriptorPoolInfo struct {
	header
	_, maxSets, sizeCount uint32
	sizes                 *poolSize
}

type setInfo struct {
	header
	pool    handle
	count   uint32
	layouts *handle
}

type bufferRange struct {
	_       structs.HostLayout
	buffer  handle
	_, size uint64
}

type writeSet struct {
	header
	set                     handle
	binding, _, count, kind uint32
	_                       uintptr
	buffers                 *bufferRange
	_                       uintptr
}

type commandPoolInfo struct {
	header
	flags, family uint32
}

type commandBufferInfo struct {
	header
	pool     handle
	_, count uint32
}

type beginInfo struct {
	header
	_ [2]uintptr
}

type queryPoolInfo struct {
	header
	_, queryType, count, _ uint32
}

type barrier struct {
	header
	before, after uint32
}

type submitInfo struct {
	header
	_        [3]uintptr // semaphores to wait for
	count    uint32
	commands *handle
	_        [2]uintptr // semaphores to signal
}

// work is the push constants of kernels.comp.
type work struct {
	_                                      structs.HostLayout
	firstTile, tiles, tilesBefore, checked uint32
}

const workBytes = uint32(unsafe.Sizeof(work{}))
