// Some rows of y = W·x + b, with what comes just before and after it.
#pragma once

#include "exchange.cuh"
#include "math.cuh"

constexpr float NORM_EPSILON = 1e-5f;

// The length of x, padded with zeros to whole vectors.
__device__ inline u32 padded_length(const Task& task) {
    return ((task.flags & CONVOLVE ? TAPS : 1) * task.columns + LANES - 1) / LANES * LANES;
}

// Divides `values` by their root mean square. Each half of each warp sums them as the CPU does.
__device__ inline void normalise(float* values, u32 length) {
    float squares = 0.0f;
#pragma unroll 8
    for (u32 at = threadIdx.x % LANES; at < length; at += LANES) squares = fmaf(values[at], values[at], squares);
    float factor = 1.0f / sqrtf(lane_sum(squares) / float(length) + NORM_EPSILON);
    __syncthreads();
#pragma unroll 1
    for (u32 at = threadIdx.x; at < length; at += THREADS) values[at] *= factor;
}

// Puts x in shared memory.
__device__ inline void gather_input(const Step& step, const Task& task, Shared& shared) {
    constexpr u32 BATCH = 12;
    const u32 width = task.columns, earlier = task.flags & CONVOLVE ? TAPS - 1 : 0;
    float *newest = shared.input + earlier * width, *history = step.history + task.history;
#pragma unroll 1
    for (u32 tap = 0; step.frames && tap < earlier; ++tap) {
        const float* row = history + slot_before(step, (earlier - tap) * task.lag) * width;
        for (u32 at = threadIdx.x; at < width; at += THREADS) shared.input[tap * width + at] = row[at];
    }
    const u32 padded = padded_length(task) - earlier * width;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < padded; first += BATCH * THREADS) {
        float values[BATCH];
        auto column = [=](u32 at) { return first + at * THREADS; };
        receive(step, values, [&](u32 at) { return column(at) < width ? task.input + column(at) : NOWHERE; });
#pragma unroll
        for (u32 at = 0; at < BATCH; ++at)
            if (column(at) < padded) newest[column(at)] = values[at];
    }
    __syncthreads();
    if (!(task.flags & NORMALISE)) return;

    // A thread reads back only the values that it scaled itself.
    normalise(newest, width);
#pragma unroll 1
    for (u32 at = threadIdx.x; earlier && at < width; at += THREADS) {
        if (task.flags & REMEMBER) for_new_slots(step, [&](u32 slot) { history[slot * width + at] = newest[at]; });
        if (!step.frames) shared.input[at] = shared.input[width + at] = newest[at];
    }
    __syncthreads();
}

// Rounds x to bytes, and returns their scale.
__device__ inline float quantise(u32 length, Shared& shared) {
    float largest = 1e-20f;
    for (u32 at = threadIdx.x; at < length; at += THREADS) largest = fmaxf(largest, fabsf(shared.input[at]));
    largest = block_max(largest, shared);
    const float factor = 127.0f / largest;
#pragma unroll 1
    for (u32 at = threadIdx.x; at < length / 4; at += THREADS) {
        float4 x = reinterpret_cast<const float4*>(shared.input)[at];
        auto byte = [=](float value) { return u32(__float2int_rn(value * factor)) & 255; };
        shared.bytes[at] = byte(x.x) | byte(x.y) << 8 | byte(x.z) << 16 | byte(x.w) << 24;
    }
    __syncthreads();
    return largest / 127.0f;
}

__device__ inline int multiply_add(int4 w, int4 x, int sum) {
    return __dp4a(w.w, x.w, __dp4a(w.z, x.z, __dp4a(w.y, x.y, __dp4a(w.x, x.x, sum))));
}

__device__ inline float multiply_add(float4 w, float4 x, float sum) {
    return fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
}

// `task.threads` neighbours share a row, 16 bytes (a Quad) at a time. One thread alone sums floats
// in the CPU's order.
template <bool INT8, class Quad, class Sum>
__device__ void product(const Step& step, const Task& task, Shared& shared) {
    const u32 quads = padded_length(task) / (INT8 ? 16 : 4), threads = task.threads;
    const u32 member = threadIdx.x % threads, groups = THREADS / threads;
    const Quad* matrix = reinterpret_cast<const Quad*>(step.constants + task.weights);
    const Quad* x = reinterpret_cast<const Quad*>(INT8 ? static_cast<void*>(shared.bytes) : shared.input);

    u32 row = threadIdx.x / threads;
    Quad weights[AHEAD] = {};
    float bias = 0.0f, scale = 0.0f, other = 0.0f;
    auto fetch = [&](u32 first) {
#pragma unroll
        for (u32 at = 0; at < AHEAD; ++at)
            if (first + at * threads < quads) weights[at] = __ldg(matrix + row * quads + first + at * threads);
    };
    auto begin_row = [&] {
        if (row >= task.rows) return;
        fetch(member);
        if (member) return;
        bias = step.constants[task.bias + row];
        if (INT8) scale = step.constants[task.scales + row];
        if (task.flags & (ADD | SELECT)) other = receive(step, task.other + row);
    };

    // The first weights arrive while the input is still being computed.
    begin_row();
    gather_input(step, task, shared);
    const float input_scale = INT8 ? quantise(padded_length(task), shared) : 1.0f;

    for (u32 done = 0; done < task.rows; done += groups) {
        Sum sum = INT8 ? Sum(0) : Sum(bias);
        for (u32 first = member; row < task.rows && first < quads; first += AHEAD * threads) {
            if (first != member) fetch(first);
#pragma unroll
            for (u32 at = 0; at < AHEAD; ++at)
                if (first + at * threads < quads) sum = multiply_add(weights[at], x[first + at * threads], sum);
        }
        sum = group_sum(sum, threads);
        if (!member && row < task.rows) {
            float y = INT8 ? fmaf(float(sum), scale * input_scale, bias) : float(sum);
            if (task.flags & (SILU | SELECT)) y = task.flags & SILU ? y * sigmoid(y) : sigmoid(y) * 2.0f * other;
            publish(step, task, row, task.flags & ADD ? other + y : y);
        }
        row += groups;
        begin_row();
    }
}
