package vulkan

import "errors"

// largestChunk keeps a dispatch under the 65,535 groups that every driver allows.
const largestChunk = 512 << 20

// chunk is one buffer of the memory that is measured. Drivers bound a buffer's size, to as little as 128 MiB.
type chunk struct {
	start, bytes int64
	set          handle
}

// Free is the memory that is left, or all that there is where the driver does not tell.
func (d *Device) Free() int64 {
	memory := &memoryProperties{header: header{kind: typeMemoryProperties}}
	budget := &budgetProperties{header: header{kind: typeBudgetProperties}}
	if d.physical.hasBudget {
		memory.chain(&budget.header)
	}
	d.vk.memoryProperties(d.physical.handle, memory)
	memoryType, found := memory.choose(^uint32(0), memoryDeviceLocal)
	if !found {
		return 0
	}
	heap := memory.types[memoryType].heap
	if d.physical.hasBudget {
		return max(0, int64(budget.budget[heap])-int64(budget.usage[heap]))
	}
	return int64(memory.heaps[heap].size)
}

// choose finds the first of the allowed memory types with these flags on the largest
// heap. A card can have a small second heap: the part that the CPU sees.
func (m *memoryProperties) choose(allowed, flags uint32) (memoryType uint32, found bool) {
	var largest uint64
	for i, t := range m.types[:m.typeCount] {
		fits := allowed&(1<<i) != 0 && t.flags&flags == flags
		if fits && m.heaps[t.heap].size > largest {
			memoryType, largest = uint32(i), m.heaps[t.heap].size
		}
	}
	return memoryType, largest > 0
}

func (d *Device) allocate(bytes int64, flags uint32) (buffer, memory handle) {
	vk := d.vk
	buffer = create(d, "vkCreateBuffer", vk.createBuffer,
		&bufferInfo{header: header{kind: typeBuffer}, size: uint64(bytes), usage: usageStorage})
	if d.err != nil {
		return 0, 0
	}
	var needs memoryNeeds
	vk.bufferNeeds(d.device, buffer, &needs)
	available := &memoryProperties{header: header{kind: typeMemoryProperties}}
	vk.memoryProperties(d.physical.handle, available)
	memoryType, found := available.choose(needs.types, flags)
	if !found {
		d.err = errors.New("the Vulkan driver has no memory for a storage buffer")
	}
	memory = create(d, "vkAllocateMemory", vk.allocateMemory,
		&memoryInfo{header: header{kind: typeMemory}, size: needs.size, memoryType: memoryType})
	d.do("vkBindBufferMemory", func() result { return vk.bindMemory(d.device, buffer, memory, 0) })
	return buffer, memory
}

// allocateChunks gets that many bytes of the GPU's own memory, and the word for sums.
func (d *Device) allocateChunks(bytes int64) {
	vk := d.vk
	total, totalMemory := d.allocate(4, memoryHostCoherent)
	d.do("vkMapMemory", func() result { return vk.mapWord(d.device, totalMemory, 0, wholeSize, 0, &d.total) })

	chunkBytes := min(largestChunk, int64(d.physical.properties.maxStorageRange)/tileBytes*tileBytes)
	count := uint32((bytes + chunkBytes - 1) / chunkBytes)
	pool := create(d, "vkCreateDescriptorPool", vk.createDescriptorPool, &descriptorPoolInfo{
		header: header{kind: typeDescriptorPool}, maxSets: count,
		sizeCount: 1, sizes: &poolSize{kind: descriptorStorage, count: bindingCount * count},
	})
	for start := int64(0); start < bytes; start += chunkBytes {
		c := chunk{start: start, bytes: min(chunkBytes, bytes-start)}
		buffer, _ := d.allocate(c.bytes, memoryDeviceLocal)
		set := &setInfo{header: header{kind: typeSet}, pool: pool, count: 1, layouts: &d.setLayout}
		d.do("vkAllocateDescriptorSets", func() result { return vk.allocateSets(d.device, set, &c.set) })
		if d.err != nil {
			return
		}
		for number, bound := range [bindingCount]handle{buffer, buffer, total} {
			vk.updateSets(d.device, 1, &writeSet{
				header: header{kind: typeWriteSet}, set: c.set, binding: uint32(number), count: 1,
				kind: descriptorStorage, buffers: &bufferRange{buffer: bound, size: wholeSize},
			}, 0, 0)
		}
		d.chunks = append(d.chunks, c)
	}
}
