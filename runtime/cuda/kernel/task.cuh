// What the host and the kernel agree on. src/task.rs is the other half.
#pragma once

using u32 = unsigned int;

// A float in the low half, and in the high half the tag of the step that wrote it. One store
// writes both, so a reader that sees the tag has the value, with no fence or barrier between blocks.
using Word = unsigned long long;

constexpr u32 THREADS = 256;   // in a block
constexpr u32 WARP = 32;
constexpr u32 HISTORY = 64;
constexpr u32 LANES = 16;      // of the CPU's vectors, which set the order of summation
constexpr u32 TAPS = 3;
constexpr u32 WIDEST = 8192;   // the longest input of a product
constexpr u32 AHEAD = 6;       // 16-byte loads of weights that a thread has in flight

enum Kind : u32 { END, STANDARDISE, PRODUCT_F32, PRODUCT_INT8, GATE, ATTEND, MEAN, SPHERES, ELLIPSOIDS };

enum Flag : u32 {
    NORMALISE = 1,  // the input first
    CONVOLVE = 2,   // put two earlier inputs before it
    REMEMBER = 4,   // this task of the convolution writes the history
    SILU = 8,
    ADD = 16,       // `other` to the result
    SELECT = 32,    // the result is 2·σ(y)·other
    GATED = 64,
    READING = 128,  // the output goes to the host
};

// One block's share of one operation. src/task.rs says what each field means to each kind.
struct Task {
    u32 kind, flags;
    u32 input, other, gates, output;  // in words
    u32 weights, bias, scales;        // in constants
    u32 history;
    u32 rows, columns, threads, lag;
};

struct Step {
    const Task* tasks;  // each block's next task, then each one's task after that, and so on
    const float* constants;
    float* history;
    volatile Word* words;
    const volatile float* features;  // in the host's memory
    volatile Word* readings;         // in the host's memory
    u32 tag, slot, frames;           // with no frames, this one fills the whole history
};

struct Shared {
    alignas(16) float input[WIDEST];
    alignas(16) u32 bytes[WIDEST / 4];
    float scores[HISTORY], gates[HISTORY], weights[HISTORY];
    float partial[THREADS / WARP];
};
