// What the kernel needs of CUDA C++, for a host compiler.
#pragma once

#include <cmath>
#include <cstring>

#define __device__
#define __global__
#define __launch_bounds__(...)

struct Index { unsigned x; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

extern Index threadIdx, blockIdx, gridDim;

void __syncthreads();
void let_others_run();
unsigned exchange_in_warp(unsigned value, unsigned distance);
void* block_memory();

// Runs `kernel` on every thread of the grid. Returns false if they wait for one another for ever.
bool run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, void (*kernel)());

template <class T> T& shared_memory() { return *static_cast<T*>(block_memory()); }
template <class T> T __ldg(const T* from) { return *from; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline int __float2int_rn(float x) { return int(rintf(x)); }

inline int __dp4a(int a, int b, int sum) {
    using Byte = signed char;
    for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
    return sum;
}

// Only for whole warps.
template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
    if (mask != ~0u) __builtin_trap();
    return __builtin_bit_cast(T, exchange_in_warp(__builtin_bit_cast(unsigned, value), distance));
}
