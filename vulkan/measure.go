package vulkan

import (
	"errors"
	"math"
	"time"

	"llmtop/internal/probe/pattern"
)

const (
	// As in kernels.comp.
	threads   = 256
	tileBytes = 16 << 10

	warmUps = 3
	// clockRise is long enough for an idle card to raise its memory clock.
	clockRise = 500 * time.Millisecond
)

// Reserve allocates and fills the memory to measure on, and more that is read to
// flush the caches. Both sizes, and all sizes below, are whole MiB.
func (d *Device) Reserve(dataBytes, flushBytes int64) error {
	d.dataBytes, d.flushBytes = dataBytes, flushBytes
	d.allocateChunks(dataBytes + flushBytes)
	d.run(func() { d.dispatch(d.fill, 0, dataBytes+flushBytes, false) })
	for began := time.Now(); d.err == nil && time.Since(began) < clockRise; {
		d.timeRead(dataBytes, 0)
	}
	d.tune()
	return d.err
}

// tune tries some ways to share a read out among groups. Vulkan does not tell how
// many run at once, and GPUs differ in what starting one costs.
func (d *Device) tune() {
	best, bestTime := d.tilesPerGroup, time.Duration(math.MaxInt64)
	for _, tiles := range []uint32{1, 4, 16} {
		d.tilesPerGroup = tiles
		took := min(d.timeRead(d.dataBytes, 0), d.timeRead(d.dataBytes, 0))
		if took < bestTime {
			best, bestTime = tiles, took
		}
	}
	d.tilesPerGroup = best
}

// Read times reads of the first bytes of the reserved memory.
func (d *Device) Read(bytes int64, iters int) ([]time.Duration, error) {
	d.verify(bytes)
	var times []time.Duration
	for i := 0; i < warmUps+iters && d.err == nil; i++ {
		took := d.timeRead(bytes, d.flushBytes)
		if i >= warmUps {
			times = append(times, took)
		}
	}
	return times, d.err
}

func (d *Device) verify(bytes int64) {
	if d.err != nil {
		return
	}
	*d.total = 0
	d.run(func() { d.dispatch(d.read, 0, bytes, true) })
	if d.err == nil {
		d.err = pattern.Check(bytes, *d.total)
	}
}

// timeRead first flushes the caches by reading other memory, as the CUDA kernels do.
func (d *Device) timeRead(bytes, flushBytes int64) time.Duration {
	vk := d.vk
	d.run(func() {
		vk.resetQueries(d.commands, d.queries, 0, 2)
		d.dispatch(d.read, d.dataBytes, flushBytes, false)
		d.finishShaders()
		vk.timestamp(d.commands, stageBottom, d.queries, 0)
		d.dispatch(d.read, 0, bytes, false)
		vk.timestamp(d.commands, stageBottom, d.queries, 1)
	})
	var ticks [2]uint64
	d.do("vkGetQueryPoolResults", func() result {
		return vk.queryResults(d.device, d.queries, 0, 2, 16, &ticks, 8, query64AndWait)
	})
	elapsed := (ticks[1] - ticks[0]) & d.tickMask
	took := time.Duration(float64(elapsed) * float64(d.physical.properties.tickNanoseconds))
	if d.err == nil && took <= 0 {
		d.err = errors.New("the Vulkan driver timed a kernel at no time at all")
	}
	return took
}

// run records commands, has the GPU carry them out, and waits for it.
func (d *Device) run(record func()) {
	vk := d.vk
	d.do("vkBeginCommandBuffer", func() result { return vk.begin(d.commands, &beginInfo{header: header{kind: typeBegin}}) })
	if d.err != nil {
		return
	}
	record()
	d.finishShaders()
	submit := &submitInfo{header: header{kind: typeSubmit}, count: 1, commands: &d.commands}
	d.do("vkEndCommandBuffer", func() result { return vk.end(d.commands) })
	d.do("vkQueueSubmit", func() result { return vk.submit(d.queue, 1, submit, 0) })
	d.do("vkQueueWaitIdle", func() result { return vk.waitIdle(d.queue) })
	if d.err == nil && d.Alive != nil {
		d.Alive()
	}
}

// finishShaders makes what follows wait for the shaders so far, and see what they wrote.
func (d *Device) finishShaders() {
	b := &barrier{header: header{kind: typeBarrier}, before: accessShaderWrite, after: accessShaderRead | accessShaderWrite | accessHostRead}
	d.vk.barrier(d.commands, stageCompute, stageCompute|stageHost, 0, 1, b, 0, 0, 0, 0)
}

// dispatch runs a kernel on a range of the reserved memory. Nothing waits between
// its chunks, so the GPU starts on one as it drains of the last.
func (d *Device) dispatch(kernel handle, start, bytes int64, checked bool) {
	vk := d.vk
	vk.bindPipeline(d.commands, bindCompute, kernel)
	for _, c := range d.chunks {
		from, to := max(start, c.start), min(start+bytes, c.start+c.bytes)
		if from >= to {
			continue
		}
		w := &work{
			firstTile: uint32((from - c.start) / tileBytes), tiles: uint32((to - from) / tileBytes),
			tilesBefore: uint32(c.start / tileBytes),
		}
		if checked {
			w.checked = 1
		}
		vk.bindSets(d.commands, bindCompute, d.layout, 0, 1, &c.set, 0, 0)
		vk.push(d.commands, d.layout, shaderCompute, 0, workBytes, w)
		vk.dispatch(d.commands, (w.tiles+d.tilesPerGroup-1)/d.tilesPerGroup, 1, 1)
	}
}
