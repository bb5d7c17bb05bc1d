// One step of the student in one launch. Each block works through its own list of tasks, and waits
// only for the words that a task reads. The lists are in order of dependence and all blocks are
// resident, so no wait lasts for ever.
//
// All that comes before an int8 layer is computed in the CPU's order, to the same bits: a last bit
// could round to another byte. So this is compiled with no implicit fused multiply-add.
//
// After a change, `.ci/cuda --update` writes step.ptx again.

#include "attention.cuh"
#include "density.cuh"
#include "product.cuh"

constexpr float FEATURE_LIMIT = 10.0f;

// One feature for each thread.
__device__ inline void standardise(const Step& step, const Task& task) {
    const u32 at = threadIdx.x;
    if (at >= task.rows) return;
    const float x = (step.features[task.input + at] - step.constants[task.bias + at]) * step.constants[task.scales + at];
    publish(step, task, at, fminf(fmaxf(x != x ? 0.0f : x, -FEATURE_LIMIT), FEATURE_LIMIT));
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) student_step(const Step step) {
    Shared& shared = shared_memory<Shared>();
    for (u32 next = blockIdx.x;; next += gridDim.x) {
        const Task task = step.tasks[next];
        switch (task.kind) {
            case END: return;
            case STANDARDISE: standardise(step, task); break;
            case PRODUCT_F32: product<false, float4, float>(step, task, shared); break;
            case PRODUCT_INT8: product<true, int4, int>(step, task, shared); break;
            case GATE:
            case ATTEND: attend(step, task, shared); break;
            case MEAN: recent_mean(step, task); break;
            case SPHERES: nearest_sphere(step, task, shared); break;
            case ELLIPSOIDS: nearest_ellipsoid(step, task, shared); break;
        }
        __syncthreads();
    }
}
