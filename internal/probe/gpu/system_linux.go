package gpu

import (
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"
)

func systemSource(root folder) source { return &drm{root: root, regions: queryRegions} }

// xeQuery is drm_xe_device_query.
type xeQuery struct {
	_           structs.HostLayout
	_           uint64
	query, size uint32
	data        *byte
	_           [2]uint64
}

// i915Query is drm_i915_query, and i915Item is drm_i915_query_item.
type (
	i915Query struct {
		_        structs.HostLayout
		count, _ uint32
		items    *i915Item
	}
	i915Item struct {
		_      structs.HostLayout
		query  uint64
		length int32
		_      uint32
		data   *byte
	}
)

// From xe_drm.h and i915_drm.h.
const (
	xeDeviceQuery   = 0xc0286440
	xeMemoryRegions = 1
	i915QueryItems  = 0xc0106479
	i915Regions     = 4
)

// queryRegions asks twice, as both drivers want: for the size of the reply, then for the reply.
func queryRegions(driver, node string) []byte {
	fd, err := unix.Open(node, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	ask := askI915
	if driver == "xe" {
		ask = askXe
	}
	size := ask(fd, nil)
	if size <= 0 {
		return nil
	}
	reply := make([]byte, size)
	if ask(fd, reply) != size {
		return nil
	}
	return reply
}

// askXe and askI915 return the reply's size, which is not positive after a failure.
func askXe(fd int, reply []byte) int {
	q := xeQuery{query: xeMemoryRegions, size: uint32(len(reply)), data: unsafe.SliceData(reply)} //nolint:gosec // the kernel writes there
	if !ioctl(fd, xeDeviceQuery, &q) {
		return 0
	}
	return int(q.size)
}

func askI915(fd int, reply []byte) int {
	item := i915Item{query: i915Regions, length: int32(len(reply)), data: unsafe.SliceData(reply)} //nolint:gosec // the kernel writes there
	if !ioctl(fd, i915QueryItems, &i915Query{count: 1, items: &item}) {
		return 0
	}
	return int(item.length)
}

func ioctl[T any](fd int, request uintptr, argument *T) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument))) //nolint:gosec // ioctl takes an address
	return errno == 0
}
