// The CPU's exp and sigmoid (runtime/src/kernel/math.rs), operation for operation.
#pragma once

constexpr float EXP_FLOOR = -60.0f;
constexpr float LARGEST = 3.402823466e38f;

__device__ inline float exponential(float x) {
    float bounded = fminf(fmaxf(x, EXP_FLOOR), 87.0f);
    float n = rintf(bounded * 1.44269504088896340736f);
    float r = fmaf(n, 2.1219444e-4f, fmaf(n, -0.6933594f, bounded));
    float series = fmaf(fmaf(1.0f / 720.0f, r, 1.0f / 120.0f), r, 1.0f / 24.0f);
    series = fmaf(fmaf(fmaf(fmaf(series, r, 1.0f / 6.0f), r, 0.5f), r, 1.0f), r, 1.0f);
    return x < EXP_FLOOR ? 0.0f : series * __int_as_float((__float2int_rn(n) + 127) << 23);
}

__device__ inline float sigmoid(float x) {
    return 1.0f / (exponential(-fmaxf(x, EXP_FLOOR)) + 1.0f);
}
