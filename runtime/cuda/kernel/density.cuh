// The parts of a density (runtime/src/student/density.rs) that are not products.
#pragma once

#include "exchange.cuh"
#include "math.cuh"

// The input's mean over the last `task.lag` frames, or over as many as there have been.
__device__ inline void recent_mean(const Step& step, const Task& task) {
    const u32 width = task.columns, frames = step.frames < task.lag ? step.frames : task.lag;
    float* history = step.history + task.history;
#pragma unroll 1
    for (u32 column = threadIdx.x; column < width; column += THREADS) {
        float sum = 0.0f;
#pragma unroll 8
        for (u32 lag = 1; lag < frames; ++lag) sum += history[slot_before(step, lag) * width + column];
        const float newest = history[step.slot * width + column] = receive(step, task.input + column);
        publish(step, task, column, (sum + newest) / float(frames ? frames : 1));
    }
}

__device__ inline void nearest_sphere(const Step& step, const Task& task, Shared& shared) {
    float length = 0.0f, reference = 0.0f, least = LARGEST;
#pragma unroll 1
    for (u32 column = threadIdx.x % WARP; column < task.columns; column += WARP) {
        const float y = receive(step, task.other + column);
        length += y * y;
        reference += y * y * step.constants[task.scales + column];
    }
    length = group_sum(length, WARP);
    reference = group_sum(reference, WARP);
#pragma unroll 1
    for (u32 row = threadIdx.x; row < task.rows; row += THREADS) {
        const float scale = step.constants[task.bias + row];
        least = fminf(least, fmaf(scale, length, receive(step, task.input + row)));
    }
    least = -block_max(-least, shared);
    if (threadIdx.x == 0) publish(step, task, 0, least / (1.0f + reference));
}

// A warp for each prototype.
__device__ inline void nearest_ellipsoid(const Step& step, const Task& task, Shared& shared) {
    float least = LARGEST;
#pragma unroll 1
    for (u32 row = threadIdx.x / WARP; row < task.rows; row += THREADS / WARP) {
        const float offset = step.constants[task.bias + row];
        float squares = 0.0f;
#pragma unroll 1
        for (u32 column = threadIdx.x % WARP; column < task.columns; column += WARP) {
            const float deviation = receive(step, task.input + row * task.columns + column);
            squares = fmaf(deviation, deviation, squares);
        }
        least = fminf(least, group_sum(squares, WARP) + offset);
    }
    least = -block_max(-least, shared);
    if (threadIdx.x == 0) publish(step, task, 0, least);
}
