// Kernels that measure memory bandwidth. After a change, run `make spirv`.
//
// As in cuda/kernels.cu, a group of 256 threads moves one 16 KiB tile at a time, as
// four independent 16-byte accesses per thread.
#version 450

const uint THREADS = 256;
const uint IN_FLIGHT = 4;
const uint TILE = THREADS * IN_FLIGHT;

layout(local_size_x = THREADS) in;

// Each of the two pipelines keeps only its own half of main.
layout(constant_id = 0) const bool FILL = false;

// One buffer under two names, so that the compiler knows the reads to be of constant memory.
layout(binding = 0, std430) readonly buffer Source { uvec4 source[]; };
layout(binding = 1, std430) writeonly buffer Target { uvec4 target[]; };
layout(binding = 2, std430) buffer Total { uint total; };

layout(push_constant) uniform Work {
    uint first_tile;   // in this buffer
    uint tiles;
    uint tiles_before; // in the buffers before this one
    uint checked;
};

uint first_of(uint tile) { return (first_tile + tile) * TILE + gl_LocalInvocationID.x; }

// Zeros or a constant could be compressed, and would hide a wrong index.
// internal/probe/pattern follows this.
void fill() {
    for (uint tile = gl_WorkGroupID.x; tile < tiles; tile += gl_NumWorkGroups.x) {
        for (uint i = 0; i < IN_FLIGHT; i++) {
            uint at = first_of(tile) + i * THREADS;
            uint h = (tiles_before * TILE + at + 1) * 0x9e3779b1u;
            h ^= h >> 15;
            target[at] = h * uvec4(1, 0x85ebca6bu, 0xc2b2ae35u, 0x27d4eb2eu);
        }
    }
}

void read() {
    uvec4 sums = uvec4(0);
    for (uint tile = gl_WorkGroupID.x; tile < tiles; tile += gl_NumWorkGroups.x) {
        uint at = first_of(tile);
        sums += source[at] + source[at + THREADS] + source[at + 2 * THREADS] + source[at + 3 * THREADS];
    }
    // In a checked run every thread adds its sum to the total. In a timed run next
    // to none does, but which cannot be known without the sum, so no load is dropped.
    uint sum = sums.x + sums.y + sums.z + sums.w;
    if (checked != 0 || sum == 0x9e3779b9u) atomicAdd(total, sum);
}

void main() {
    if (FILL) fill();
    else read();
}
