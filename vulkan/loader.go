// Package vulkan measures the memory bandwidth of any GPU that has a Vulkan 1.1
// driver. Its kernel is embedded as SPIR-V, so it needs no SDK.
//
// A driver can hang or crash its caller, and keeps its memory until the process
// ends: call Open only in a process started for it.
package vulkan

import (
	"errors"
	"fmt"

	"llmtop/internal/probe/dynlib"
)

// ErrNoDriver is why a GPU cannot be opened at all on this machine, or by this user.
var ErrNoDriver = errors.New("no Vulkan driver for it")

const install = "install libvulkan1 and mesa-vulkan-drivers, and join the group of /dev/dri/renderD*"

// problems are the failures that users meet, by VkResult.
var problems = map[result]string{
	-1: "RAM is full: unload a model and measure again",
	-2: "the GPU's memory is full: unload a model and measure again",
	-4: "the GPU was lost or reset: see dmesg",
}

// creator is any of the functions that make an object of a device. The third argument, an allocator, is nil.
type creator[Info any] func(device handle, info *Info, _ uintptr, made *handle) result

// api is the part of Vulkan in use.
type api struct {
	instance handle

	listDevices      func(instance handle, count *uint32, devices *handle) result
	listExtensions   func(physical handle, _ uintptr, count *uint32, list *extension) result
	listQueues       func(physical handle, count *uint32, list *queueFamily)
	properties       func(physical handle, out *properties)
	memoryProperties func(physical handle, out *memoryProperties)

	createDevice         creator[deviceInfo]
	createBuffer         creator[bufferInfo]
	allocateMemory       creator[memoryInfo]
	createShader         creator[shaderInfo]
	createSetLayout      creator[setLayoutInfo]
	createPipelineLayout creator[pipelineLayoutInfo]
	createDescriptorPool creator[descriptorPoolInfo]
	createCommandPool    creator[commandPoolInfo]
	createQueryPool      creator[queryPoolInfo]
	createPipelines      func(device, cache handle, count uint32, infos *pipelineInfo, _ uintptr, made *handle) result
	allocateSets         func(device handle, info *setInfo, made *handle) result
	allocateCommands     func(device handle, info *commandBufferInfo, made *handle) result

	queue       func(device handle, family, index uint32, queue *handle)
	bufferNeeds func(device, buffer handle, out *memoryNeeds)
	bindMemory  func(device, buffer, memory handle, offset uint64) result
	mapWord     func(device, memory handle, offset, size uint64, flags uint32, word **uint32) result
	updateSets  func(device handle, count uint32, writes *writeSet, _ uint32, _ uintptr)

	begin        func(commands handle, info *beginInfo) result
	bindPipeline func(commands handle, point uint32, pipeline handle)
	bindSets     func(commands handle, point uint32, layout handle, first, count uint32, sets *handle, _ uint32, _ uintptr)
	push         func(commands, layout handle, stages, offset, size uint32, values *work)
	dispatch     func(commands handle, x, y, z uint32)
	barrier      func(commands handle, before, after, flags, count uint32, barriers *barrier, _, _, _, _ uintptr)
	resetQueries func(commands, pool handle, first, count uint32)
	timestamp    func(commands handle, stage uint32, pool handle, query uint32)
	end          func(commands handle) result
	submit       func(queue handle, count uint32, infos *submitInfo, fence handle) result
	waitIdle     func(queue handle) result
	queryResults func(device, pool handle, first, count uint32, size uint64, ticks *[2]uint64, stride uint64, flags uint32) result
}

// finder looks functions up in the loader, and remembers one that it lacks.
type finder struct {
	address  func(instance handle, name string) uintptr
	instance handle
	missing  string
}

func need[F any](f *finder, name string, function *F) {
	address := f.address(f.instance, name)
	if address == 0 {
		f.missing = name
		return
	}
	dynlib.BindAddress(address, function)
}

func load() (*api, error) {
	lib, err := dynlib.Open("libvulkan.so.1")
	if errors.Is(err, dynlib.ErrUnsupported) {
		return nil, fmt.Errorf("this build can load %w: measure once with the standard build for Linux", ErrNoDriver)
	}
	var f finder
	if err != nil || !dynlib.Bind(lib, "vkGetInstanceProcAddr", &f.address) {
		return nil, fmt.Errorf("there is %w: %s", ErrNoDriver, install)
	}
	var createInstance func(info *instanceInfo, _ uintptr, made *handle) result
	need(&f, "vkCreateInstance", &createInstance)
	application := &applicationInfo{header: header{kind: typeApplication}, name: cString("llmtop"), apiVersion: version11}
	info := &instanceInfo{header: header{kind: typeInstance}, application: application}
	if createInstance == nil || createInstance(info, 0, &f.instance) != 0 {
		return nil, fmt.Errorf("there is %w: %s", ErrNoDriver, install)
	}
	vk := &api{instance: f.instance}
	vk.bind(&f)
	if f.missing != "" {
		return nil, fmt.Errorf("there is %w that has %s: Vulkan 1.1 is needed", ErrNoDriver, f.missing)
	}
	return vk, nil
}

func (vk *api) bind(f *finder) {
	need(f, "vkEnumeratePhysicalDevices", &vk.listDevices)
	need(f, "vkEnumerateDeviceExtensionProperties", &vk.listExtensions)
	need(f, "vkGetPhysicalDeviceQueueFamilyProperties", &vk.listQueues)
	need(f, "vkGetPhysicalDeviceProperties2", &vk.properties)
	need(f, "vkGetPhysicalDeviceMemoryProperties2", &vk.memoryProperties)
	need(f, "vkCreateDevice", &vk.createDevice)
	need(f, "vkCreateBuffer", &vk.createBuffer)
	need(f, "vkAllocateMemory", &vk.allocateMemory)
	need(f, "vkCreateShaderModule", &vk.createShader)
	need(f, "vkCreateDescriptorSetLayout", &vk.createSetLayout)
	need(f, "vkCreatePipelineLayout", &vk.createPipelineLayout)
	need(f, "vkCreateDescriptorPool", &vk.createDescriptorPool)
	need(f, "vkCreateCommandPool", &vk.createCommandPool)
	need(f, "vkCreateQueryPool", &vk.createQueryPool)
	need(f, "vkCreateComputePipelines", &vk.createPipelines)
	need(f, "vkAllocateDescriptorSets", &vk.allocateSets)
	need(f, "vkAllocateCommandBuffers", &vk.allocateCommands)
	need(f, "vkGetDeviceQueue", &vk.queue)
	need(f, "vkGetBufferMemoryRequirements", &vk.bufferNeeds)
	need(f, "vkBindBufferMemory", &vk.bindMemory)
	need(f, "vkMapMemory", &vk.mapWord)
	need(f, "vkUpdateDescriptorSets", &vk.updateSets)
	need(f, "vkBeginCommandBuffer", &vk.begin)
	need(f, "vkCmdBindPipeline", &vk.bindPipeline)
	need(f, "vkCmdBindDescriptorSets", &vk.bindSets)
	need(f, "vkCmdPushConstants", &vk.push)
	need(f, "vkCmdDispatch", &vk.dispatch)
	need(f, "vkCmdPipelineBarrier", &vk.barrier)
	need(f, "vkCmdResetQueryPool", &vk.resetQueries)
	need(f, "vkCmdWriteTimestamp", &vk.timestamp)
	need(f, "vkEndCommandBuffer", &vk.end)
	need(f, "vkQueueSubmit", &vk.submit)
	need(f, "vkQueueWaitIdle", &vk.waitIdle)
	need(f, "vkGetQueryPoolResults", &vk.queryResults)
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

// check lets pass the positive results, which only inform.
func check(call string, r result) error {
	if r >= 0 {
		return nil
	}
	problem, known := problems[r]
	if !known {
		problem = "the Vulkan driver failed"
	}
	return fmt.Errorf("%s (%s: error %d)", problem, call, r)
}
