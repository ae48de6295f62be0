// Kernels that measure memory bandwidth. After a change, run `make ptx`.
//
// A block of 256 threads moves one 16 KiB tile at a time, as four independent
// 16-byte accesses per thread. Buffers are whole MiB, so there is no remainder.
// The stand-in driver compiles this file for the CPU, to check the indexing.

constexpr unsigned THREADS = 256;
constexpr unsigned IN_FLIGHT = 4;
constexpr unsigned TILE = THREADS * IN_FLIGHT;

// Eight blocks fit an SM only at 32 registers a thread, which a test checks.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

// load goes past L1.
__device__ __forceinline__ uint4 load(const uint4* p) {
    uint4 v;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(p));
#elif defined(__CUDA_ARCH__)
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(p));
#else
    v = *p;
#endif
    return v;
}

__device__ __forceinline__ size_t first_of(unsigned tile) { return size_t(tile) * TILE + threadIdx.x; }

__device__ __forceinline__ unsigned sum_tiles(const uint4* src, unsigned tiles) {
    unsigned sum = 0;
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const uint4* p = src + first_of(tile);
        uint4 v[IN_FLIGHT];
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++) v[i] = load(p + i * THREADS);
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++) sum += v[i].x + v[i].y + v[i].z + v[i].w;
    }
    return sum;
}

// In a checked run every thread adds its sum to the total. In a timed run next
// to none does, but which cannot be known without the sum, so no load is dropped.
__device__ __forceinline__ void report(unsigned sum, unsigned* total, unsigned checked) {
    if (checked || sum == 0x9e3779b9u) atomicAdd(total, sum);
}

// Zeros or a constant could be compressed, and would hide a wrong index.
// internal/probe/pattern follows this.
KERNEL fill_tiles(uint4* dst, unsigned tiles) {
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        for (unsigned i = 0; i < IN_FLIGHT; i++) {
            size_t at = first_of(tile) + i * THREADS;
            unsigned h = unsigned(at + 1) * 0x9e3779b1u;
            h ^= h >> 15;
            dst[at] = uint4{h, h * 0x85ebca6bu, h * 0xc2b2ae35u, h * 0x27d4eb2eu};
        }
    }
}

KERNEL read_tiles(const uint4* src, unsigned tiles, unsigned* total, unsigned checked) {
    report(sum_tiles(src, tiles), total, checked);
}

// A kernel of a decode step. Its weights do not depend on the kernel before, so
// under dependent launch it reads them at once and waits only to write.
KERNEL read_step(const uint4* src, unsigned tiles, unsigned* total, unsigned checked) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    unsigned sum = sum_tiles(src, tiles);
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    report(sum, total, checked);
}

KERNEL copy_tiles(const uint4* __restrict__ src, unsigned tiles, uint4* __restrict__ dst) {
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        size_t at = first_of(tile);
        uint4 v[IN_FLIGHT];
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++) v[i] = load(src + at + i * THREADS);
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++) dst[at + i * THREADS] = v[i];
    }
}
