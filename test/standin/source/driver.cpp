// A stand-in for libcuda, compiled against the real cuda.h so that its names,
// signatures and structures are the driver's. It runs the kernels on the CPU,
// refuses what a driver would, and times them with a simple model of a GPU.
#include <cuda.h>
#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <string>
#include <vector>

#include "standin.h"

// What kernels.cu needs of a GPU, with one thread running at a time.
struct uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static void atomicAdd(unsigned* to, unsigned v) { *to += v; }
#define __global__
#define __device__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#include "kernels.cu"

struct Launch {
    std::string kernel;
    unsigned blocks, tiles, checked;
    CUdeviceptr buffer, out;
    bool pdl;
};
struct CUfunc_st { std::string name; };
struct CUevent_st { double us; };
struct CUgraph_st { std::vector<Launch> launches; };
struct CUgraphExec_st { std::vector<Launch> launches; };
struct CUmod_st { std::string ptx; };
struct CUctx_st {};
struct CUstream_st {};

static bool initialised;
static thread_local CUcontext current;
static CUgraph capture;
static CUdeviceptr memory;
static size_t allocated;
static double now_us;
// L2 holds the MiB that were read last, the newest first.
static std::list<CUdeviceptr> l2;

static int cc_major() { return setting("MAJOR", 9); }
static size_t l2_bytes() { return setting("L2_MIB", 50) << 20; }
static size_t free_bytes() { return ((setting("FREE_MIB", 80000) - setting("CONTEXT_MIB", 500)) << 20) - allocated; }
static bool inside(CUdeviceptr at, size_t bytes) { return at >= memory && at + bytes <= memory + allocated; }

#define ENTER if (int r = fault(__func__)) return CUresult(r)
#define NEED_INIT ENTER; if (!initialised) return CUDA_ERROR_NOT_INITIALIZED
#define NEED_CONTEXT NEED_INIT; if (!current) return CUDA_ERROR_INVALID_CONTEXT
#define NOT_CAPTURING if (capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

// Threads that take turns to stride through a large buffer miss the CPU's caches at
// each step. So past a size at which every grid strides, each tile gets a block.
constexpr unsigned MOST_STRIDED_TILES = 2048;

static void compute(const Launch& l) {
    gridDim.x = l.tiles > MOST_STRIDED_TILES ? l.tiles : l.blocks;
    unsigned blocks = gridDim.x - setting("LOST_BLOCKS", 0);
    bool fill = l.kernel == "fill_tiles", copy = l.kernel == "copy_tiles", read = l.kernel == "read_tiles";
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
            auto buffer = (uint4*)l.buffer;
            if (fill) fill_tiles(buffer, l.tiles);
            else if (copy) copy_tiles(buffer, l.tiles, (uint4*)l.out);
            else if (read) read_tiles(buffer, l.tiles, (unsigned*)l.out, l.checked);
            else read_step(buffer, l.tiles, (unsigned*)l.out, l.checked);
        }
    }
}

// A launch costs 2 µs, or 0.5 as a dependent one. Memory moves at GBS, and what
// L2 holds four times as fast.
static void execute(const Launch& l) {
    static Launch last_write;
    size_t bytes = size_t(l.tiles) * TILE * sizeof(uint4);
    bool copy = l.kernel == "copy_tiles", write = copy || l.kernel == "fill_tiles";
    bool repeat = write && l.kernel == last_write.kernel && l.tiles == last_write.tiles;
    if (l.checked || (write && !repeat)) compute(l);
    if (write) last_write = l;

    now_us += l.pdl ? 0.5 : 2;
    double us_per_mib = (1 << 20) / (setting("GBS", 3000) * 1e3);
    for (CUdeviceptr mib = l.buffer; mib < l.buffer + bytes; mib += 1 << 20) {
        bool hit = std::find(l2.begin(), l2.end(), mib) != l2.end();
        now_us += us_per_mib * ((hit ? 0.25 : 1) + copy);
        l2.remove(mib);
        l2.push_front(mib);
        if (l2.size() > l2_bytes() >> 20) l2.pop_back();
    }
}

CUresult cuDriverGetVersion(int* version) { *version = setting("VERSION", 12090); return CUDA_SUCCESS; }
CUresult cuInit(unsigned) { ENTER; initialised = true; return CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(e) if (error == e) return *name = #e, CUDA_SUCCESS
    NAME(CUDA_ERROR_OUT_OF_MEMORY); NAME(CUDA_ERROR_NO_DEVICE); NAME(CUDA_ERROR_STUB_LIBRARY);
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE); NAME(CUDA_ERROR_ILLEGAL_ADDRESS); NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH); NAME(CUDA_ERROR_INVALID_VALUE); NAME(CUDA_ERROR_INVALID_CONTEXT);
    *name = nullptr;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
    NEED_INIT;
    *count = getenv("CUDA_VISIBLE_DEVICES") ? 0 : setting("GPUS", 1);
    return CUDA_SUCCESS;
}

// CUDA's order need not be nvidia-smi's: here it is the reverse, unless asked otherwise.
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    NEED_INIT;
    const char* order = getenv("CUDA_DEVICE_ORDER");
    *device = order && !strcmp(order, "PCI_BUS_ID") && !setting("SHUFFLED", 0) ? ordinal : setting("GPUS", 1) - 1 - ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) { NEED_INIT; device_name(name, size, device); return CUDA_SUCCESS; }

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
    NEED_INIT;
    for (int i = 0; i < 16; i++) uuid->bytes[i] = i == 15 ? device : 0xa0 + i;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    NEED_INIT;
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = cc_major(); break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
        case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = l2_bytes(); break;
        case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 5120; break;
        case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 2619000; break;
        case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = setting("UNIFIED", 0); break;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
    NEED_INIT;
    note("context", 1);
    if (setting("FREE_MIB", 80000) < setting("CONTEXT_MIB", 500)) return CUDA_ERROR_OUT_OF_MEMORY;
    *context = new CUctx_st;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { NEED_INIT; return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { NEED_INIT; current = context; return CUDA_SUCCESS; }
CUresult cuCtxSetLimit(CUlimit limit, size_t) { NEED_CONTEXT; if (limit != CU_LIMIT_STACK_SIZE) abort(); return CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    NEED_CONTEXT;
    const char* target = strstr((const char*)image, ".target sm_");
    if (!target || atoi(target + strlen(".target sm_")) > cc_major() * 10) return CUDA_ERROR_INVALID_PTX;
    *module = new CUmod_st{(const char*)image};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    NEED_CONTEXT;
    if (module->ptx.find(std::string(".entry ") + name + "(") == std::string::npos) return CUDA_ERROR_NOT_FOUND;
    *function = new CUfunc_st{name};
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    NEED_CONTEXT;
    *free = text("REPORTED_FREE_MIB") ? setting("REPORTED_FREE_MIB", 0) << 20 : free_bytes(), *total = size_t(81559) << 20;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* at, size_t bytes) {
    NEED_CONTEXT;
    if (bytes > free_bytes() || memory) return CUDA_ERROR_OUT_OF_MEMORY;
    *at = memory = (CUdeviceptr)mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void*)memory, bytes, MADV_HUGEPAGE);  // saves most page faults
    allocated = bytes;
    memset((char*)memory + bytes - 4, 0x5a, 4);  // new memory is not cleared
    note("free_mib", free_bytes() >> 20);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
    NEED_CONTEXT; NOT_CAPTURING;
    if (!inside(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    memcpy(to, (void*)from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { NEED_CONTEXT; *stream = new CUstream_st; return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { NEED_CONTEXT; NOT_CAPTURING; return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent* event, unsigned) { NEED_CONTEXT; *event = new CUevent_st; return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream) { NEED_CONTEXT; NOT_CAPTURING; event->us = now_us; return CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) { NEED_CONTEXT; *ms = (end->us - start->us) / 1e3; return CUDA_SUCCESS; }

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction f, void** parameters, void** extra) {
    NEED_CONTEXT;
    if (extra || !c->hStream || !c->gridDimX || c->gridDimY * c->gridDimZ * c->blockDimY * c->blockDimZ != 1 ||
        c->blockDimX != THREADS || c->sharedMemBytes || c->numAttrs > 1)
        return CUDA_ERROR_INVALID_VALUE;
    Launch l{f->name, c->gridDimX, *(unsigned*)parameters[1], 0, *(CUdeviceptr*)parameters[0], 0, c->numAttrs == 1};
    if (l.pdl && (c->attrs[0].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION ||
                  c->attrs[0].value.programmaticStreamSerializationAllowed != 1 || cc_major() < 9 || setting("VERSION", 12090) < 12030))
        return CUDA_ERROR_INVALID_VALUE;
    size_t bytes = size_t(l.tiles) * TILE * sizeof(uint4);
    if (l.kernel != "fill_tiles") {
        l.out = *(CUdeviceptr*)parameters[2];
        if (l.kernel != "copy_tiles") l.checked = *(unsigned*)parameters[3];
        if (!inside(l.out, l.kernel == "copy_tiles" ? bytes : 4)) return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (!inside(l.buffer, bytes) || l.buffer % 16) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (capture) capture->launches.push_back(l);
    else execute(l);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { NEED_CONTEXT; NOT_CAPTURING; capture = new CUgraph_st; return CUDA_SUCCESS; }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { NEED_CONTEXT; *graph = capture, capture = nullptr; return CUDA_SUCCESS; }

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    NEED_CONTEXT;
    *executable = new CUgraphExec_st{graph->launches};
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
    NEED_CONTEXT;
    for (const Launch& l : executable->launches) execute(l);
    return CUDA_SUCCESS;
}
