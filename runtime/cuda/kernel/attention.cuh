// The mask's gate and one head of attention. Keys are kept by column and values by slot, so that
// neighbouring threads read neighbouring floats.
#pragma once

#include "exchange.cuh"
#include "math.cuh"

// sum + Σ weights[at]·column[at·stride], in order. The count is a multiple of 16.
__device__ inline float weigh(float sum, const float* weights, const float* column, u32 stride, u32 count) {
#pragma unroll 2
    for (u32 first = 0; first < count; first += LANES) {
#pragma unroll
        for (u32 at = first; at < first + LANES; ++at) sum = fmaf(column[at * stride], weights[at], sum);
    }
    return sum;
}

// Adds the key, and the value if there is one, to the history. Returns the score of the slot that
// has this thread's number, if there is such a slot.
__device__ inline float score(const Step& step, const Task& task, Shared& shared) {
    const bool attends = task.kind == ATTEND;
    const u32 width = task.columns, slot = threadIdx.x;
    float *keys = step.history + task.history, *values = keys + width * HISTORY;
    const float scale = attends ? 1.0f / sqrtf(float(width)) : 1.0f;
    const float bias = step.constants[task.bias + (step.slot - slot) % HISTORY];
#pragma unroll 1
    for (u32 column = threadIdx.x; column < width; column += THREADS) {
        const u32 where[] = {task.input + column, task.other + column, attends ? task.other + task.rows + column : NOWHERE};
        float newest[3];
        receive(step, newest, [&](u32 at) { return where[at]; });
        shared.input[column] = newest[0] * scale;
        for_new_slots(step, [&](u32 slot) {
            keys[column * HISTORY + slot] = newest[1];
            if (attends) values[slot * width + column] = newest[2];
        });
    }
    __syncthreads();
    return slot < HISTORY ? weigh(bias, shared.input, keys + slot, HISTORY, width) : 0.0f;
}

// The gated softmax of the scores, by one warp whose threads stand for the CPU's lanes.
__device__ inline void soften(Shared& shared) {
    constexpr u32 VECTORS = HISTORY / LANES;
    const u32 lane = threadIdx.x % LANES;
    float largest = -LARGEST, gated[VECTORS];
    for (u32 at = 0; at < VECTORS; ++at) largest = fmaxf(largest, shared.scores[at * LANES + lane]);
    largest = warp_max(largest);
    for (u32 at = 0; at < VECTORS; ++at)
        gated[at] = shared.gates[at * LANES + lane] * exponential(shared.scores[at * LANES + lane] - largest);
    const float factor = 1.0f / lane_sum((gated[0] + gated[1]) + (gated[2] + gated[3]));
    for (u32 at = 0; threadIdx.x < LANES && at < VECTORS; ++at) shared.weights[at * LANES + lane] = gated[at] * factor;
}

__device__ inline void attend(const Step& step, const Task& task, Shared& shared) {
    const u32 width = task.columns, slot = threadIdx.x;
    if (slot < HISTORY) shared.gates[slot] = task.flags & GATED ? receive(step, task.gates + slot) : 1.0f;
    const float own = score(step, task, shared);
    if (task.kind == GATE) {
        if (slot < HISTORY) publish(step, task, slot, sigmoid(own));
        return;
    }
    if (slot < HISTORY) shared.scores[slot] = own;
    __syncthreads();
    if (threadIdx.x < WARP) soften(shared);
    __syncthreads();
    const float* values = step.history + task.history + width * HISTORY;
#pragma unroll 1
    for (u32 column = threadIdx.x; column < width; column += THREADS)
        publish(step, task, column, weigh(0.0f, shared.weights, values + column, width, HISTORY));
}
