package vulkan

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"llmtop/test/lab"
	"llmtop/test/standin"
)

var update = flag.Bool("update", false, "write kernels.spv")

func runTool(t *testing.T, name string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), lab.Program(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

func TestSPIRVMatchesSource(t *testing.T) {
	file := "kernels.spv"
	if !*update {
		file = filepath.Join(t.TempDir(), file)
	}
	runTool(t, "glslangValidator", "-V", "--target-env", "vulkan1.1", "-g0", "-o", file, "kernels.comp")
	runTool(t, "spirv-val", "--target-env", "vulkan1.1", file)
	fresh, err := os.ReadFile(file)
	lab.Check(t, err)
	const headerBytes = 20 // it names the compiler's version
	if !*update && !bytes.Equal(fresh[headerBytes:], spirv[headerBytes:]) {
		t.Error("kernels.spv is not what kernels.comp compiles to: run make spirv")
	}
}

// The validation layers cannot see a structure that the driver fills in being too short.
func TestStructuresMatchTheHeader(t *testing.T) {
	standin.NeedVulkan(t)
	var p properties
	const limits = "VkPhysicalDeviceProperties2, properties.limits."
	source := []string{"#include <stddef.h>", "#include <vulkan/vulkan.h>"}
	for expression, value := range map[string]uintptr{
		"sizeof(VkPhysicalDeviceProperties2)":                     unsafe.Sizeof(p),
		"offsetof(" + limits + "maxStorageBufferRange)":           unsafe.Offsetof(p.maxStorageRange),
		"offsetof(" + limits + "maxComputeWorkGroupInvocations)":  unsafe.Offsetof(p.maxGroupThreads),
		"offsetof(" + limits + "timestampPeriod)":                 unsafe.Offsetof(p.tickNanoseconds),
		"sizeof(VkPhysicalDeviceIDProperties)":                    unsafe.Sizeof(idProperties{}),
		"sizeof(VkPhysicalDevicePCIBusInfoPropertiesEXT)":         unsafe.Sizeof(pciProperties{}),
		"sizeof(VkPhysicalDeviceDrmPropertiesEXT)":                unsafe.Sizeof(drmProperties{}),
		"offsetof(VkPhysicalDeviceDrmPropertiesEXT, renderMinor)": unsafe.Offsetof(drmProperties{}.renderMinor),
		"sizeof(VkPhysicalDeviceMemoryProperties2)":               unsafe.Sizeof(memoryProperties{}),
		"sizeof(VkPhysicalDeviceMemoryBudgetPropertiesEXT)":       unsafe.Sizeof(budgetProperties{}),
		"sizeof(VkExtensionProperties)":                           unsafe.Sizeof(extension{}),
		"sizeof(VkQueueFamilyProperties)":                         unsafe.Sizeof(queueFamily{}),
		"sizeof(VkMemoryRequirements)":                            unsafe.Sizeof(memoryNeeds{}),
		"sizeof(VkInstanceCreateInfo)":                            unsafe.Sizeof(instanceInfo{}),
		"sizeof(VkDeviceCreateInfo)":                              unsafe.Sizeof(deviceInfo{}),
		"sizeof(VkBufferCreateInfo)":                              unsafe.Sizeof(bufferInfo{}),
		"sizeof(VkComputePipelineCreateInfo)":                     unsafe.Sizeof(pipelineInfo{}),
		"sizeof(VkWriteDescriptorSet)":                            unsafe.Sizeof(writeSet{}),
		"sizeof(VkCommandBufferBeginInfo)":                        unsafe.Sizeof(beginInfo{}),
		"sizeof(VkSubmitInfo)":                                    unsafe.Sizeof(submitInfo{}),
	} {
		source = append(source, fmt.Sprintf("static_assert(%s == %d);", expression, value))
	}
	file := filepath.Join(t.TempDir(), "sizes.cpp")
	lab.Check(t, os.WriteFile(file, []byte(strings.Join(source, "\n")), 0o600))
	runTool(t, "g++", "-std=c++17", "-fsyntax-only", file)
}

// A card without resizable BAR has a second heap of its own memory, of 256 MiB.
func TestMemoryComesFromTheLargeHeap(t *testing.T) {
	m := memoryProperties{typeCount: 4}
	m.heaps[0].size, m.heaps[1].size, m.heaps[2].size = 256<<20, 32<<30, 24<<30
	for i, memoryType := range [][2]uint32{
		{memoryDeviceLocal | memoryHostCoherent, 0}, {memoryHostCoherent, 1}, {memoryDeviceLocal, 2}, {memoryDeviceLocal, 2},
	} {
		m.types[i].flags, m.types[i].heap = memoryType[0], memoryType[1]
	}
	if got, _ := m.choose(0b1111, memoryDeviceLocal); got != 2 {
		t.Errorf("type %d, want the first on the large heap", got)
	}
	if got, _ := m.choose(0b1011, memoryDeviceLocal); got != 3 {
		t.Errorf("type %d, want the one that the buffer allows", got)
	}
}
