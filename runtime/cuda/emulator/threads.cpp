// A GPU's threads as fibres, scheduled to expose missing synchronisation.
//
// A turn takes a random warp of a random block as far as it can go, with its threads in a random
// order. So warps and blocks drift as far apart as barriers and waits allow. Shared memory starts
// each launch as NaNs.

#include "threads.h"

#include <setjmp.h>
#include <ucontext.h>

#include <deque>
#include <memory>
#include <random>
#include <vector>

Index threadIdx, blockIdx, gridDim;

namespace {

constexpr unsigned WARP = 32;
constexpr size_t STACK = 32 << 10;
// Turns in which nothing happens before the grid counts as deadlocked.
constexpr unsigned PATIENCE = 2'000'000;

struct Barrier {
    unsigned arrived = 0, round = 0;
};

struct Thread {
    jmp_buf resume;
    std::unique_ptr<char[]> stack;
    const Barrier* barrier;  // which it is held at until `round` is over
    unsigned round;
    bool done;
};

struct Warp {
    Barrier barrier;
    unsigned values[2][WARP];
};

struct Block {
    Barrier barrier;
    std::vector<Warp> warps;
    std::vector<float4> memory;
    unsigned running;
};

// Fibres are kept from one launch to the next.
std::deque<Thread> pool;
std::vector<Block> grid;
std::minstd_rand draw;
jmp_buf scheduler;
Thread* current;
void (*entry)();
unsigned block_size, idle_turns;
bool is_polling;

void yield() {
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void wait_at(Barrier& barrier, unsigned count) {
    current->barrier = &barrier;
    current->round = barrier.round;
    idle_turns = 0;
    if (++barrier.arrived == count) barrier = {0, barrier.round + 1};
    yield();
}

[[noreturn]] void fibre() {
    while (true) {
        yield();
        entry();
        current->done = true;
        --grid[blockIdx.x].running;
        idle_turns = 0;
    }
}

// ucontext makes the stack. Switching is left to setjmp, which needs no system call.
void add_fibre() {
    current = &pool.emplace_back();
    current->stack.reset(new char[STACK]);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {current->stack.get(), 0, STACK};
    makecontext(&context, fibre, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

[[gnu::noinline]] void resume() {
    if (!_setjmp(scheduler)) _longjmp(current->resume, 1);
}

// Returns whether any of the warp's threads ran, and none of them found a word missing.
bool advance(unsigned warp) {
    bool ran = false;
    const unsigned start = draw(), stride = draw() | 1;
    for (unsigned at = 0; at < WARP; ++at) {
        threadIdx.x = warp * WARP + (start + at * stride) % WARP;
        current = &pool[blockIdx.x * block_size + threadIdx.x];
        if (current->done || (current->barrier && current->barrier->round == current->round)) continue;
        current->barrier = nullptr;
        is_polling = false;
        resume();
        if (is_polling) return false;
        ran = true;
    }
    return ran;
}

}  // namespace

void __syncthreads() { wait_at(grid[blockIdx.x].barrier, block_size); }

void let_others_run() {
    is_polling = true;
    yield();
}

unsigned exchange_in_warp(unsigned value, unsigned distance) {
    Warp& warp = grid[blockIdx.x].warps[threadIdx.x / WARP];
    unsigned* values = warp.values[warp.barrier.round % 2];
    values[threadIdx.x % WARP] = value;
    wait_at(warp.barrier, WARP);
    return values[(threadIdx.x ^ distance) % WARP];
}

void* block_memory() { return grid[blockIdx.x].memory.data(); }

bool run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, void (*kernel)()) {
    entry = kernel, gridDim.x = blocks, block_size = threads, idle_turns = 0;
    while (pool.size() < blocks * threads) add_fibre();
    for (Thread& thread : pool) thread.barrier = nullptr, thread.done = false;
    const std::vector<float4> memory(shared_bytes / sizeof(float4), {NAN, NAN, NAN, NAN});
    grid.assign(blocks, {{}, std::vector<Warp>(threads / WARP), memory, threads});

    for (unsigned left = blocks; left;) {
        if (++idle_turns > PATIENCE) return pool.clear(), false;
        Block& block = grid[blockIdx.x = draw() % blocks];
        if (!block.running) continue;
        for (const unsigned warp = draw() % block.warps.size(); advance(warp);) {}
        left -= !block.running;
    }
    return true;
}
