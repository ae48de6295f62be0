// A stand-in for libnvidia-ml, compiled against the real nvml.h.
#include <nvml.h>

#include "standin.h"

static bool initialised;
static const unsigned long long TOTAL_MIB = 81559, RESERVED_MIB = 559;

static int index_of(nvmlDevice_t device) { return int((size_t)device) - 1; }

#define ENTER if (int r = fault(__func__)) return nvmlReturn_t(r)
#define NEED_INIT ENTER; if (!initialised) return NVML_ERROR_UNINITIALIZED
#define UNLESS(name) if (setting(name, 0)) return NVML_ERROR_NOT_SUPPORTED
#define GIVE(to, value) return *to = value, NVML_SUCCESS

nvmlReturn_t nvmlInit() { ENTER; initialised = true; return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown() { NEED_INIT; initialised = false; note("shutdown", 1); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { NEED_INIT; GIVE(count, setting("GPUS", 1)); }

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
    NEED_INIT;
    if (index == setting("LOST_GPU", -1)) return NVML_ERROR_GPU_IS_LOST;
    if (index == setting("WITHHELD_GPU", -1)) return NVML_ERROR_NO_PERMISSION;
    GIVE(device, (nvmlDevice_t)size_t(index + 1));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) { NEED_INIT; device_name(name, size, index_of(device)); return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
    NEED_INIT;
    snprintf(uuid, size, "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae%02x", index_of(device));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t* rates) {
    NEED_INIT; UNLESS("MIG");
    rates->gpu = setting("BUSY", 97), rates->memory = 81;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t* memory) {
    NEED_INIT; UNLESS("UNIFIED");
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = TOTAL_MIB << 20, memory->reserved = RESERVED_MIB << 20, memory->free = setting("FREE_MIB", 80000) << 20;
    memory->used = memory->total - memory->reserved - memory->free;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t* memory) {
    NEED_INIT; UNLESS("UNIFIED");
    memory->total = TOTAL_MIB << 20, memory->free = setting("FREE_MIB", 80000) << 20, memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t, unsigned* milliwatts) { NEED_INIT; GIVE(milliwatts, 350500); }
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t, unsigned* milliwatts) { NEED_INIT; GIVE(milliwatts, 700000); }
nvmlReturn_t nvmlDeviceGetMemoryBusWidth(nvmlDevice_t, unsigned* bits) { NEED_INIT; GIVE(bits, 5120); }
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t, nvmlClockType_t type, unsigned* mhz) { NEED_INIT; GIVE(mhz, type == NVML_CLOCK_MEM ? 2619 : 1980); }

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
    NEED_INIT;
    if (sensor != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
    GIVE(celsius, 71);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t, unsigned long long* reasons) {
    NEED_INIT;
    *reasons = nvmlClocksEventReasonApplicationsClocksSetting;
    const char* why = text("THROTTLE") ? text("THROTTLE") : "";
    if (!strcmp(why, "power")) *reasons |= nvmlClocksEventReasonSwPowerCap;
    if (!strcmp(why, "thermal")) *reasons |= nvmlClocksThrottleReasonHwThermalSlowdown | nvmlClocksThrottleReasonHwSlowdown;
    if (!strcmp(why, "hardware")) *reasons |= nvmlClocksThrottleReasonHwSlowdown;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t, unsigned* now, unsigned* pending) {
    NEED_INIT;
    *pending = NVML_DEVICE_MIG_DISABLE;
    GIVE(now, setting("MIG", 0) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE);
}

// A list holds "gpu:pid:MiB" for each process, with -1 for memory that is not known.
template <class Info> static nvmlReturn_t processes(const char* list, nvmlDevice_t device, unsigned* count, Info* infos) {
    unsigned found = 0, pid;
    int gpu, used;
    long mib;
    for (; list && sscanf(list, "%d:%u:%ld%n", &gpu, &pid, &mib, &used) == 3; list += used) {
        if (gpu != index_of(device)) continue;
        if (found < *count) infos[found] = {pid, (unsigned long long)(mib < 0 ? NVML_VALUE_NOT_AVAILABLE : mib << 20), ~0u, ~0u};
        found++;
    }
    bool fits = found <= *count;
    *count = found;
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

// What _v3 writes in early 535 drivers.
struct LongInfo { unsigned pid; unsigned long long bytes; unsigned gpu, compute; unsigned long long confidential; };

#define LISTER(kind, list) \
    extern "C" nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses_v2(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v2_t* infos) { \
        NEED_INIT; \
        return processes(text(list), device, count, infos); \
    } \
    nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) { \
        NEED_INIT; \
        return setting("EARLY_535", 0) ? processes(text(list), device, count, (LongInfo*)infos) : processes(text(list), device, count, infos); \
    }
LISTER(Compute, "COMPUTE")
LISTER(Graphics, "GRAPHICS")
