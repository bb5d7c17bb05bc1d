// A libcuda for tests, which runs the kernel's own source on the CPU. It has the functions that
// onset-cuda calls, checked against the toolkit's cuda.h.
//
//   ONSET_EMULATOR_GPU="CUDA ARCHITECTURE MULTIPROCESSORS", by default "11040 72 3". With no
//   multiprocessors there is no GPU.
//   ONSET_EMULATOR_FAULT="KIND LAUNCHES" lets each new stream make that many sound launches. Then
//   one is `refused`, `crashes`, `hangs`, is `lost`, or all give `nan` or `wrong` results.

#include <cuda.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "threads.h"
// After the above, which it needs.
#include "../kernel/step.cu"

struct CUctx_st {};
struct CUmod_st {};
struct CUfunc_st {};
struct CUstream_st {
    std::string fault;
    int sound_launches = 0;
    CUresult state = CUDA_SUCCESS;
};

namespace {

constexpr size_t PAGE = 64 << 10;

struct Gpu {
    int cuda = 11040, architecture = 72, multiprocessors = 3;

    Gpu() {
        if (const char* text = getenv("ONSET_EMULATOR_GPU")) sscanf(text, "%d %d %d", &cuda, &architecture, &multiprocessors);
    }
};

std::mutex lock;
std::map<char*, size_t> allocations;
CUctx_st the_context;
CUmod_st the_module;
CUfunc_st the_function;
thread_local CUcontext current;
Step launched;

size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

// The memory holds NaNs, and ends where a forbidden page begins.
CUresult allocate(void** address, size_t bytes) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (!bytes) return CUDA_ERROR_INVALID_VALUE;
    void* pages = mmap(nullptr, whole_pages(bytes) + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, whole_pages(bytes), PROT_READ | PROT_WRITE)) return CUDA_ERROR_OUT_OF_MEMORY;
    char* first = static_cast<char*>(pages) + whole_pages(bytes) - bytes;
    *address = memset(first, 0xff, bytes);
    std::lock_guard guard(lock);
    allocations[first] = bytes;
    return CUDA_SUCCESS;
}

CUresult release(void* address) {
    std::lock_guard guard(lock);
    auto found = allocations.extract(static_cast<char*>(address));
    if (!found || !current) abort();
    munmap(found.key() + found.mapped() - whole_pages(found.mapped()), whole_pages(found.mapped()) + PAGE);
    return CUDA_SUCCESS;
}

CUresult in_context() { return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

}  // namespace

CUresult cuDriverGetVersion(int* version) { return *version = Gpu().cuda, CUDA_SUCCESS; }
CUresult cuInit(unsigned) { return Gpu().multiprocessors ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int length, CUdevice) { return snprintf(name, length, "Emulator"), CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = Gpu().multiprocessors, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = Gpu().architecture / 10, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = Gpu().architecture % 10, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return *value = 1, CUDA_SUCCESS;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult error, const char** name) {
    switch (error) {
        case CUDA_ERROR_LAUNCH_FAILED: return *name = "CUDA_ERROR_LAUNCH_FAILED", CUDA_SUCCESS;
        case CUDA_ERROR_LAUNCH_TIMEOUT: return *name = "CUDA_ERROR_LAUNCH_TIMEOUT", CUDA_SUCCESS;
        case CUDA_ERROR_ILLEGAL_ADDRESS: return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", CUDA_SUCCESS;
        default: return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return *context = &the_context, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return in_context(); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    // Later versions of PTX are beyond a driver for CUDA 11.4.
    if (!strstr(static_cast<const char*>(image), ".version 7.4\n")) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return *module = &the_module, in_context();
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
    return strcmp(name, "student_step") ? CUDA_ERROR_NOT_FOUND : (*function = &the_function, in_context());
}

CUresult cuModuleUnload(CUmodule) { return in_context(); }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return allocate(reinterpret_cast<void**>(address), bytes); }
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) { return allocate(address, bytes); }
CUresult cuMemFree(CUdeviceptr address) { return release(reinterpret_cast<void*>(address)); }
CUresult cuMemFreeHost(void* address) { return release(address); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
    return *address = reinterpret_cast<CUdeviceptr>(host), in_context();
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
    return memcpy(reinterpret_cast<void*>(to), from, bytes), in_context();
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    char kind[16] = "";
    *stream = new CUstream_st;
    if (const char* text = getenv("ONSET_EMULATOR_FAULT")) sscanf(text, "%15s %d", kind, &(*stream)->sound_launches);
    (*stream)->fault = kind;
    return in_context();
}

CUresult cuStreamQuery(CUstream stream) { return stream->state; }

CUresult cuStreamDestroy(CUstream stream) {
    // With a real driver, the calls that come before this would never have returned.
    if (stream->state == CUDA_ERROR_NOT_READY) abort();
    return delete stream, CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                                   unsigned, unsigned, CUstream stream, void** arguments) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (function != &the_function || threads != THREADS) return CUDA_ERROR_INVALID_VALUE;
    if (int(blocks) > Gpu().multiprocessors) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    auto is = [&](const char* fault) { return stream->sound_launches < 0 && stream->fault == fault; };
    --stream->sound_launches;
    if (is("refused")) return CUDA_ERROR_LAUNCH_FAILED;
    if (is("crashes")) stream->state = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (is("hangs")) stream->state = CUDA_ERROR_NOT_READY;
    if (is("lost") || stream->state) return CUDA_SUCCESS;

    std::lock_guard guard(lock);
    launched = *static_cast<const Step*>(arguments[0]);
    if (!run_grid(blocks, threads, sizeof(Shared), [] { student_step(launched); })) stream->state = CUDA_ERROR_LAUNCH_TIMEOUT;
    if (is("nan") || is("wrong")) launched.readings[0] = Word(launched.tag) << 32 | __float_as_uint(is("nan") ? NAN : 9.0f);
    return CUDA_SUCCESS;
}
