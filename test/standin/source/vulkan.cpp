// A stand-in for libvulkan. It passes all calls on to the real loader, and makes
// lavapipe, which runs on the CPU, look like a card on the PCI bus.
#include <dlfcn.h>
#include <vulkan/vulkan.h>

#include <algorithm>
#include <vector>

#include "standin.h"

static VkInstance instance;
static VkDeviceSize allocated;
// The first work that is waited for fills the memory. What follows only reads it, and is checked or timed.
static bool filled;
// tiles is the work of the next dispatch.
static uint32_t tiles;

static PFN_vkVoidFunction real(VkInstance from, const char* name) {
    static auto find = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");
    return find(from, name);
}

#define REAL(name) ((PFN_##name)real(instance, #name))
#define ENTER(name) if (int r = fault(#name)) return VkResult(r)

// take removes a structure from a chain, as lavapipe may not know it.
template <class T> static T* take(void* chain, VkStructureType type) {
    for (auto at = (VkBaseOutStructure*)chain; at->pNext; at = at->pNext) {
        if (auto found = at->pNext; found->sType == type) return at->pNext = found->pNext, (T*)found;
    }
    return nullptr;
}

static VkResult extensions(VkPhysicalDevice, const char*, uint32_t* count, VkExtensionProperties* list) {
    std::vector<const char*> names = {VK_EXT_PHYSICAL_DEVICE_DRM_EXTENSION_NAME, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME};
    if (!setting("NO_PCI", 0)) names.push_back(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
    *count = names.size();
    for (size_t i = 0; list && i < names.size(); i++) strcpy(list[i].extensionName, names[i]);
    return VK_SUCCESS;
}

static void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* out) {
    auto pci = take<VkPhysicalDevicePCIBusInfoPropertiesEXT>(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    auto drm = take<VkPhysicalDeviceDrmPropertiesEXT>(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRM_PROPERTIES_EXT);
    auto id = take<VkPhysicalDeviceIDProperties>(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
    REAL(vkGetPhysicalDeviceProperties2)(device, out);
    if (pci) pci->pciBus = setting("PCI_BUS", 3);
    if (drm) drm->hasRender = VK_TRUE, drm->renderMinor = 128;
    for (int i = 0; id && i < 15; i++) id->deviceUUID[i] = 0xa0 + i;  // that of the NVIDIA stand-ins' first GPU
    if (setting("SOFTWARE", 0)) return;
    out->properties.deviceType = setting("UNIFIED", 0) ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static VkDeviceSize free_bytes() { return (setting("FREE_MIB", 80000) << 20) - allocated; }

static void memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2* out) {
    auto budget = take<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    REAL(vkGetPhysicalDeviceMemoryProperties2)(device, out);
    if (budget) budget->heapUsage[0] = allocated + (5 << 20), budget->heapBudget[0] = budget->heapUsage[0] + free_bytes();
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks*, VkDeviceMemory* out) {
    ENTER(vkAllocateMemory);
    if (info->allocationSize > free_bytes()) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    allocated += info->allocationSize;
    note("vulkan_mib", allocated >> 20);
    return REAL(vkAllocateMemory)(device, info, nullptr, out);
}

static VkResult create_device(VkPhysicalDevice device, const VkDeviceCreateInfo* info, const VkAllocationCallbacks*, VkDevice* out) {
    ENTER(vkCreateDevice);
    note("vulkan_device", 1);
    return REAL(vkCreateDevice)(device, info, nullptr, out);
}

static VkResult wait_idle(VkQueue queue) {
    ENTER(vkQueueWaitIdle);
    filled = true;
    return REAL(vkQueueWaitIdle)(queue);
}

// The kernels' constants.
struct Work { uint32_t first_tile, tiles, tiles_before, checked; };

// A CPU takes long over these kernels, so it does only what a checksum can show. A timed
// read is cut short, and FILLED_MIB ends the fill before the memory that only flushes caches.
// LOST_TILES has each dispatch leave out the last tiles of its work.
static void push(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset, uint32_t size, const void* values) {
    constexpr long TILES_IN_MIB = 64, TIMED_ONE_IN = 128;
    if (size != sizeof(Work)) abort();
    Work work = *(const Work*)values;
    work.tiles -= setting("LOST_TILES", 0);
    if (!filled) {
        long wanted = setting("FILLED_MIB", 1 << 20) * TILES_IN_MIB - work.tiles_before - work.first_tile;
        work.tiles = std::clamp<long>(wanted, 0, work.tiles);
    } else if (!work.checked) {
        work.tiles = (work.tiles + TIMED_ONE_IN - 1) / TIMED_ONE_IN;
    }
    tiles = work.tiles;
    REAL(vkCmdPushConstants)(commands, layout, stages, offset, size, &work);
}

// Groups that are left without a tile would still cost time.
static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) { REAL(vkCmdDispatch)(commands, std::min(x, tiles), y, z); }

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance from, const char* name) {
    if (from) instance = from;
#define REPLACE(function, by) if (!strcmp(name, #function)) return (PFN_vkVoidFunction) static_cast<PFN_##function>(by)
    REPLACE(vkEnumerateDeviceExtensionProperties, extensions);
    REPLACE(vkGetPhysicalDeviceProperties2, properties);
    REPLACE(vkGetPhysicalDeviceMemoryProperties2, memory);
    REPLACE(vkAllocateMemory, allocate);
    REPLACE(vkCreateDevice, create_device);
    REPLACE(vkQueueWaitIdle, wait_idle);
    REPLACE(vkCmdPushConstants, push);
    REPLACE(vkCmdDispatch, dispatch);
    return real(from, name);
}
