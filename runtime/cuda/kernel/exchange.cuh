// How threads and blocks hand values to one another.
#pragma once

#include "task.cuh"

// The emulator has its own of these two.
#ifdef __CUDACC__
template <class T>
__device__ T& shared_memory() {
    __shared__ T memory;
    return memory;
}

__device__ inline void let_others_run() {}
#endif

constexpr u32 NOWHERE = ~0u;

__device__ inline void publish(const Step& step, const Task& task, u32 at, float value) {
    volatile Word* words = task.flags & READING ? step.readings : step.words;
    words[task.output + at] = Word(step.tag) << 32 | __float_as_uint(value);
}

// Waits for several words at once, which takes one trip to the cache where a wait for each would
// take many. `where` gives each one's position, or NOWHERE.
template <u32 COUNT, class Where>
__device__ void receive(const Step& step, float (&values)[COUNT], Where where) {
    while (true) {
        Word words[COUNT];
#pragma unroll
        for (u32 at = 0; at < COUNT; ++at) {
            words[at] = Word(step.tag) << 32;
            if (where(at) != NOWHERE) words[at] = step.words[where(at)];
        }
        bool ready = true;
#pragma unroll
        for (u32 at = 0; at < COUNT; ++at) {
            ready &= u32(words[at] >> 32) == step.tag;
            values[at] = __uint_as_float(u32(words[at]));
        }
        if (ready) return;
        let_others_run();
    }
}

__device__ inline float receive(const Step& step, u32 where) {
    float value[1];
    receive(step, value, [=](u32) { return where; });
    return value[0];
}

// The slots that the newest frame is written to: its own, or all of a fresh history.
template <class Write>
__device__ void for_new_slots(const Step& step, Write write) {
    u32 slot = step.frames ? step.slot : 0, end = step.frames ? step.slot + 1 : HISTORY;
#pragma unroll 1
    for (; slot < end; ++slot) write(slot);
}

__device__ inline u32 slot_before(const Step& step, u32 lag) {
    return (step.slot - lag) % HISTORY;
}

// Every thread of a warp must call the functions below, and every one gets the result.
template <class T>
__device__ T partner(T value, u32 distance) {
    return __shfl_xor_sync(~0u, value, distance);
}

// The sum over each group of this many neighbours, a power of two.
template <class T>
__device__ T group_sum(T value, u32 threads) {
#pragma unroll 1
    for (u32 distance = threads / 2; distance; distance /= 2) value += partner(value, distance);
    return value;
}

// The sum over 16 neighbours, in the order of the CPU's `reduce_sum`.
__device__ inline float lane_sum(float value) {
    value += partner(value, 8);
    value += partner(value, 4);
    value += partner(value, 1);
    return value + partner(value, 2);
}

__device__ inline float warp_max(float value) {
    for (u32 distance = WARP / 2; distance; distance /= 2) value = fmaxf(value, partner(value, distance));
    return value;
}

// For the whole block, once in a task.
__device__ inline float block_max(float value, Shared& shared) {
    value = warp_max(value);
    if (threadIdx.x % WARP == 0) shared.partial[threadIdx.x / WARP] = value;
    __syncthreads();
    for (float partial : shared.partial) value = fmaxf(value, partial);
    return value;
}
