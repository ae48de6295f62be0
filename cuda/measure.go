package cuda

import (
	"errors"
	"time"
	"unsafe"
)

const (
	// As in kernels.cu.
	threads   = 256
	tileBytes = 16 << 10

	warmUps = 3
	// stepBlocks per SM leave room for the next launch to start early.
	stepBlocks = 4
)

// Reserve allocates and fills the memory to measure on, and a buffer that is read
// to flush L2. Both sizes, and all sizes below, are whole MiB.
func (d *Device) Reserve(dataBytes, flushBytes int64) error {
	if !d.ok("cuMemAlloc", d.driver.allocate(&d.data, uint64(dataBytes+flushBytes+4))) {
		return d.err
	}
	d.flush, d.flushBytes = d.data+address(dataBytes), flushBytes
	d.total = d.flush + address(flushBytes)
	d.run(d.fill, 8, false, d.data, dataBytes+flushBytes, 0, 0)
	d.wait()
	return d.err
}

// Read times reads of the first bytes of the reserved memory.
func (d *Device) Read(bytes int64, blocksPerSM, iters int) ([]time.Duration, error) {
	d.verify(d.read, blocksPerSM, d.data, bytes)
	return d.time(iters, func() { d.run(d.read, blocksPerSM, false, d.data, bytes, d.total, 0) })
}

// Copy times copies of the first bytes of the reserved memory to the next, which
// it leaves as it found them.
func (d *Device) Copy(bytes int64, blocksPerSM, iters int) ([]time.Duration, error) {
	to := d.data + address(bytes)
	times, _ := d.time(iters, func() { d.run(d.copy, blocksPerSM, false, d.data, bytes, to, 0) })
	d.verify(d.read, blocksPerSM, to, bytes)
	d.run(d.fill, 8, false, d.data, 2*bytes, 0, 0)
	d.wait()
	return times, d.err
}

// GraphRead times a graph of launches, each reading its own bytes.
func (d *Device) GraphRead(bytes int64, launches int, pdl bool, iters int) ([]time.Duration, error) {
	drv := d.driver
	d.verify(d.step, stepBlocks, d.data, bytes)
	if d.err != nil || !d.ok("cuStreamBeginCapture", drv.beginCapture(d.stream, captureThreadLocal)) {
		return nil, d.err
	}
	for i := range int64(launches) {
		d.run(d.step, stepBlocks, pdl && i > 0, d.data+address(i*bytes), bytes, d.total, 0)
	}
	var graph, executable handle
	if !d.ok("cuStreamEndCapture", drv.endCapture(d.stream, &graph)) ||
		!d.ok("cuGraphInstantiate", drv.instantiate(&executable, graph, 0)) {
		return nil, d.err
	}
	return d.time(iters, func() { d.ok("cuGraphLaunch", drv.launchGraph(executable, d.stream)) })
}

// time runs work between two events. L2 is flushed by a read: a write would leave
// dirty lines, and the timed run would pay for writing them back. The flush also
// keeps the GPU busy while the work is queued, which hides the cost of launching.
func (d *Device) time(iters int, work func()) ([]time.Duration, error) {
	var times []time.Duration
	for i := 0; i < warmUps+iters && d.err == nil; i++ {
		d.run(d.read, stepBlocks, false, d.flush, d.flushBytes, d.total, 0)
		d.ok("cuEventRecord", d.driver.recordEvent(d.start, d.stream))
		work()
		d.ok("cuEventRecord", d.driver.recordEvent(d.end, d.stream))
		d.wait()
		var ms float32
		if d.ok("cuEventElapsedTime", d.driver.elapsed(&ms, d.start, d.end)) && !(ms > 0) {
			d.err = errors.New("the NVIDIA driver timed a kernel at no time at all")
		}
		if i >= warmUps {
			times = append(times, time.Duration(float64(ms)*float64(time.Millisecond)))
		}
	}
	return times, d.err
}

// run queues a kernel. Each kernel takes the first few of the same four parameters.
func (d *Device) run(kernel handle, blocksPerSM int, pdl bool, buffer address, bytes int64, out address, checked uint32) {
	if d.err != nil {
		return
	}
	tiles := uint32(bytes / tileBytes)
	config := &launchConfig{
		grid:   [3]uint32{min(tiles, uint32(d.SMs*blocksPerSM)), 1, 1},
		block:  [3]uint32{threads, 1, 1},
		stream: d.stream,
	}
	if pdl {
		config.attributes, config.count = &launchAttribute{id: dependentLaunch, value: 1}, 1
	}
	parameters := []unsafe.Pointer{unsafe.Pointer(&buffer), unsafe.Pointer(&tiles), unsafe.Pointer(&out), unsafe.Pointer(&checked)} //nolint:gosec // the driver takes their addresses
	d.ok("cuLaunchKernelEx", d.driver.launch(config, kernel, &parameters[0], nil))
}

func (d *Device) wait() {
	if d.err == nil && d.ok("cuStreamSynchronize", d.driver.syncStream(d.stream)) && d.Alive != nil {
		d.Alive()
	}
}
