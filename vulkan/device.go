package vulkan

import (
	_ "embed"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

//go:embed kernels.spv
var spirv []byte

// Device is an open GPU. There is no closing it: all that it holds is freed when the process ends.
//
// The first failure sticks: later steps do nothing, and the exported methods return it.
type Device struct {
	Name string
	// Integrated is set where the GPU shares the CPU's memory.
	Integrated bool
	// Alive, if set, is called whenever the GPU has finished some work.
	Alive func()

	vk       *api
	physical *physical
	err      error
	// tickMask has the bits of a timestamp that count.
	tickMask uint64

	device, queue, commands, queries handle
	setLayout, layout, fill, read    handle

	// chunks hold what is measured, and after it what is read to flush the caches.
	chunks                []chunk
	dataBytes, flushBytes int64
	// total is the word that a checked read adds to.
	total *uint32
	// tilesPerGroup is the fastest way found to share out a read.
	tilesPerGroup uint32
}

// Open finds a GPU and readies the kernels on it. It allocates next to no memory.
func Open(wanted Identity) (*Device, error) {
	vk, err := load()
	if err != nil {
		return nil, err
	}
	p, err := vk.find(wanted)
	if err != nil {
		return nil, err
	}
	d := &Device{
		Name: unix.ByteSliceToString(p.properties.name[:]), Integrated: p.properties.deviceType == deviceIntegrated,
		vk: vk, physical: p, tilesPerGroup: 1,
	}
	family, timestampBits, found := vk.computeQueue(p.handle)
	if !found || p.properties.maxGroupThreads < threads {
		return nil, fmt.Errorf("%s cannot run or time the kernel: pass --bandwidth", d.Name)
	}
	d.tickMask = ^uint64(0) >> (64 - min(timestampBits, 64))
	d.openQueue(family)
	d.makePipelines()
	return d, d.err
}

// do makes a call unless an earlier one has failed.
func (d *Device) do(name string, call func() result) {
	if d.err == nil {
		d.err = check(name, call())
	}
}

// create makes an object of the device.
func create[Info any](d *Device, name string, f creator[Info], info *Info) handle {
	var made handle
	d.do(name, func() result { return f(d.device, info, 0, &made) })
	return made
}

func (d *Device) openQueue(family uint32) {
	vk := d.vk
	queue := &queueInfo{header: header{kind: typeQueue}, family: family, count: 1, priorities: new(float32)}
	device := &deviceInfo{header: header{kind: typeDevice}, queueCount: 1, queues: queue}
	d.do("vkCreateDevice", func() result { return vk.createDevice(d.physical.handle, device, 0, &d.device) })
	if d.err != nil {
		return
	}
	vk.queue(d.device, family, 0, &d.queue)
	pool := create(d, "vkCreateCommandPool", vk.createCommandPool,
		&commandPoolInfo{header: header{kind: typeCommandPool}, flags: poolResetBuffers, family: family})
	commands := &commandBufferInfo{header: header{kind: typeCommandBuffer}, pool: pool, count: 1}
	d.do("vkAllocateCommandBuffers", func() result { return vk.allocateCommands(d.device, commands, &d.commands) })
	d.queries = create(d, "vkCreateQueryPool", vk.createQueryPool,
		&queryPoolInfo{header: header{kind: typeQueryPool}, queryType: queryTimestamp, count: 2})
}

// bindingCount is the number of buffers in kernels.comp: the source, the target and the total.
const bindingCount = 3

func (d *Device) makePipelines() {
	vk := d.vk
	bindings := make([]binding, bindingCount)
	for i := range bindings {
		bindings[i] = binding{number: uint32(i), kind: descriptorStorage, count: 1, stages: shaderCompute}
	}
	d.setLayout = create(d, "vkCreateDescriptorSetLayout", vk.createSetLayout,
		&setLayoutInfo{header: header{kind: typeSetLayout}, count: bindingCount, bindings: &bindings[0]})
	d.layout = create(d, "vkCreatePipelineLayout", vk.createPipelineLayout, &pipelineLayoutInfo{
		header: header{kind: typePipelineLayout}, setCount: 1, sets: &d.setLayout,
		rangeCount: 1, ranges: &pushRange{stages: shaderCompute, size: workBytes},
	})
	// Embedded bytes need not be aligned as words are.
	words := make([]uint32, len(spirv)/4)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(spirv[4*i:])
	}
	shader := create(d, "vkCreateShaderModule", vk.createShader,
		&shaderInfo{header: header{kind: typeShader}, size: uint64(len(spirv)), code: &words[0]})
	d.read, d.fill = d.makePipeline(shader, 0), d.makePipeline(shader, 1)
}

// makePipeline sets the shader's constant FILL.
func (d *Device) makePipeline(shader handle, fill uint32) handle {
	info := &pipelineInfo{header: header{kind: typePipeline}, layout: d.layout, stage: stageInfo{
		header: header{kind: typeStage}, stage: shaderCompute, shader: shader, entry: cString("main"),
		constants: &constants{count: 1, entries: &constantEntry{size: 4}, size: 4, data: &fill},
	}}
	var pipeline handle
	d.do("vkCreateComputePipelines", func() result { return d.vk.createPipelines(d.device, 0, 1, info, 0, &pipeline) })
	return pipeline
}
