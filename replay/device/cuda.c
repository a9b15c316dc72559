// A real GPU, through the driver API.
#include <unistd.h>

#include "lib/containers.h"
#include "lib/cuda.h"
#include "lib/nvml.h"
#include "replay/device/device.h"

#define PAGE (2 * MIB)
// Where NVML cannot say who is there, a GPU with more than this in use besides our own context is busy.
#define CONTEXT_ALLOWANCE GIB

struct ballast {
    CUmemGenericAllocationHandle handle; // unmapped, so that it cannot land on an address that was freed
    uint64_t size;
};

struct cuda_backend {
    struct backend base;
    struct cuda cuda;
    CUdevice device;
    struct ballast *ballast; // stands for the memory outside the pool, and for what a smaller GPU lacks
    uint64_t ballast_size;
    struct nvml_device *nvml;
    struct gpu_usage usage;
    uint64_t used; // by all, when that was measured
    CUmemoryPool pool;
    CUfunction probe;
};

#define CALL(gpu, error, function, ...)                                                                      \
    cuda_check(&(gpu)->cuda, (gpu)->cuda.function(__VA_ARGS__), #function, error)

static struct cuda_backend *gpu_of(struct backend *backend)
{
    return (struct cuda_backend *)backend;
}

// Running out of memory is an answer, not an error.
static bool taken(struct cuda_backend *gpu, CUresult status, const char *call, struct error *error)
{
    return status != CUDA_ERROR_OUT_OF_MEMORY && cuda_check(&gpu->cuda, status, call, error);
}

static bool allocate(struct backend *backend, uint64_t size, uint64_t *address, struct error *error)
{
    CUdeviceptr pointer = 0;
    bool ok = taken(gpu_of(backend), gpu_of(backend)->cuda.cuMemAlloc(&pointer, size), "cuMemAlloc", error);
    *address = pointer;
    return ok;
}

static bool free_segment(struct backend *backend, uint64_t address, struct error *error)
{
    return CALL(gpu_of(backend), error, cuMemFree, address);
}

static bool reserve(struct backend *backend, uint64_t size, uint64_t *address, struct error *error)
{
    CUdeviceptr pointer = 0;
    bool ok = CALL(gpu_of(backend), error, cuMemAddressReserve, &pointer, size, 0, 0, 0);
    *address = pointer;
    return ok;
}

static bool unreserve(struct backend *backend, uint64_t address, uint64_t size, struct error *error)
{
    return CALL(gpu_of(backend), error, cuMemAddressFree, address, size);
}

static bool unmap(struct backend *backend, uint64_t address, uint64_t size, struct error *error)
{
    return CALL(gpu_of(backend), error, cuMemUnmap, address, size);
}

static CUmemLocation location_of(const struct cuda_backend *gpu)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->device};
}

static bool map(struct backend *backend, uint64_t address, uint64_t size, uint64_t page, struct error *error)
{
    struct cuda_backend *gpu = gpu_of(backend);
    CUmemLocation location = location_of(gpu);
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {.location = location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    uint64_t done = 0;
    for (; done < size; done += page) {
        CUmemGenericAllocationHandle handle;
        if (!taken(gpu, gpu->cuda.cuMemCreate(&handle, page, &properties, 0), "cuMemCreate", error))
            break;
        // The mapping keeps the page alive, so its handle can go at once.
        bool mapped = taken(gpu, gpu->cuda.cuMemMap(address + done, page, 0, handle, 0), "cuMemMap", error);
        if (!CALL(gpu, error, cuMemRelease, handle) || !mapped)
            break;
    }
    if (done == size &&
        taken(gpu, gpu->cuda.cuMemSetAccess(address, size, &access, 1), "cuMemSetAccess", error))
        return true;
    if (done && !error->fault)
        (void)unmap(backend, address, done, error);
    return false;
}

static bool hold(struct cuda_backend *gpu, uint64_t wanted, struct error *error)
{
    while (gpu->ballast_size > wanted) {
        struct ballast last = arrpop(gpu->ballast);
        gpu->ballast_size -= last.size;
        if (!CALL(gpu, error, cuMemRelease, last.handle))
            return false;
    }
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location_of(gpu)};
    // The driver will not hand out its last few pages, so we take what we can.
    struct ballast more = {.size = wanted - gpu->ballast_size};
    for (int tries = 0; more.size && tries < 8 && !error->fault; tries++, more.size -= PAGE) {
        if (taken(gpu, gpu->cuda.cuMemCreate(&more.handle, more.size, &properties, 0), "cuMemCreate",
                  error)) {
            arrput(gpu->ballast, more);
            gpu->ballast_size += more.size;
            break;
        }
    }
    return !error->fault;
}

// Going by what is really free takes in real handles, and whatever the driver adds.
static bool leave_free(struct backend *backend, uint64_t bytes, bool *enough, struct error *error)
{
    struct cuda_backend *gpu = gpu_of(backend);
    size_t free_bytes, total;
    if (!CALL(gpu, error, cuMemGetInfo, &free_bytes, &total))
        return false;
    uint64_t available = free_bytes + gpu->ballast_size;
    *enough = bytes <= available;
    return hold(gpu, round_up(sub_saturating(available, bytes), PAGE), error);
}

// NVML is slow, so it is asked only where the free memory has moved.
static bool measure_usage(struct backend *backend, struct gpu_usage *usage, struct error *error)
{
    struct cuda_backend *gpu = gpu_of(backend);
    size_t free_bytes, total;
    if (!CALL(gpu, error, cuMemGetInfo, &free_bytes, &total))
        return false;
    if (total - free_bytes != gpu->used) {
        gpu->used = total - free_bytes;
        struct nvml_usage listed;
        bool alone = nvml_usage(gpu->nvml, (unsigned)getpid(), &listed) && listed.processes == 1;
        gpu->usage = listed.listed ? (struct gpu_usage){listed.bytes,
                                                        alone ? 0 : sub_saturating(gpu->used, listed.bytes)}
                                   : (struct gpu_usage){gpu->used, .blurred = !alone};
    }
    *usage = gpu->usage;
    return true;
}

static bool pool_size(struct cuda_backend *gpu, uint64_t *reserved, struct error *error)
{
    return CALL(gpu, error, cuMemPoolGetAttribute, gpu->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, reserved);
}

// It keeps all that it gets, as frameworks tell it to. With no kernels running, it would find every free
// passed at once, so it is told not to look.
static bool make_pool(struct cuda_backend *gpu, struct error *error)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location_of(gpu)};
    return CALL(gpu, error, cuMemPoolCreate, &gpu->pool, &properties) &&
           CALL(gpu, error, cuMemPoolSetAttribute, gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                &(cuuint64_t){UINT64_MAX}) &&
           CALL(gpu, error, cuMemPoolSetAttribute, gpu->pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
                &(int){0});
}

static bool pool_allocate(struct backend *backend, uint64_t size, uint64_t *address, uint64_t *reserved,
                          struct error *error)
{
    struct cuda_backend *gpu = gpu_of(backend);
    if (!gpu->pool && !make_pool(gpu, error))
        return false;
    CUdeviceptr pointer = 0;
    bool ok = taken(gpu, gpu->cuda.cuMemAllocFromPoolAsync(&pointer, size, gpu->pool, NULL),
                    "cuMemAllocFromPoolAsync", error);
    *address = pointer;
    return ok && pool_size(gpu, reserved, error);
}

static bool pool_free(struct backend *backend, uint64_t address, struct error *error)
{
    return CALL(gpu_of(backend), error, cuMemFreeAsync, address, NULL);
}

static bool pool_settle(struct backend *backend, struct error *error)
{
    return CALL(gpu_of(backend), error, cuStreamSynchronize, NULL);
}

static bool pool_trim(struct backend *backend, uint64_t *reserved, struct error *error)
{
    struct cuda_backend *gpu = gpu_of(backend);
    *reserved = 0;
    return !gpu->pool || (pool_settle(backend, error) && CALL(gpu, error, cuMemPoolTrimTo, gpu->pool, 0) &&
                          pool_size(gpu, reserved, error));
}

// With no address it only loads the kernel. That must come first, or its code could land on an address that
// was freed.
static bool touch(struct backend *backend, uint64_t address, int *fault, struct error *error)
{
    static const char source[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                                 ".visible .entry probe(.param .u64 address) {\n"
                                 "  .reg .u64 %at; .reg .u16 %byte;\n"
                                 "  ld.param.u64 %at, [address];\n"
                                 "  ld.volatile.global.u8 %byte, [%at];\n"
                                 "  st.volatile.global.u8 [%at], %byte;\n"
                                 "  ret;\n}\n";
    struct cuda_backend *gpu = gpu_of(backend);
    CUmodule module;
    if (!gpu->probe && (!CALL(gpu, error, cuModuleLoadData, &module, source) ||
                        !CALL(gpu, error, cuModuleGetFunction, &gpu->probe, module, "probe")))
        return false;
    if (!address)
        return true;
    if (!CALL(gpu, error, cuLaunchKernel, gpu->probe, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&address}, NULL))
        return false;
    CUresult status = gpu->cuda.cuStreamSynchronize(NULL);
    *fault = status == CUDA_ERROR_ILLEGAL_ADDRESS ? (int)status : 0;
    return *fault || cuda_check(&gpu->cuda, status, "the probe kernel", error);
}

// Releasing the context frees all that is left in it.
static void close_gpu(struct backend *backend)
{
    struct cuda_backend *gpu = gpu_of(backend);
    FOR_EACH (ballast, gpu->ballast)
        (void)gpu->cuda.cuMemRelease(ballast->handle);
    (void)gpu->cuda.cuDevicePrimaryCtxRelease(gpu->device);
    arrfree(gpu->ballast);
    free(gpu);
}

static bool start_driver(struct cuda_backend *gpu, int *count, struct error *error)
{
    return cuda_load(&gpu->cuda, error) && CALL(gpu, error, cuInit, 0) &&
           CALL(gpu, error, cuDeviceGetCount, count) &&
           (*count || FAIL_MACHINE(error, "the driver sees no GPU"));
}

bool backend_cuda_count(int *count, struct error *error)
{
    return start_driver(&(struct cuda_backend){0}, count, error);
}

bool backend_cuda_open(int ordinal, bool only_if_idle, struct gpu_state *state, struct backend **backend,
                       struct error *error)
{
    struct cuda_backend gpu = {
        .base = {true, 0, allocate, free_segment, reserve, unreserve, map, unmap, leave_free, measure_usage,
                 pool_allocate, pool_free, pool_settle, pool_trim, touch, close_gpu},
        .device = ordinal,
    };
    int count;
    *state = (struct gpu_state){0};
    *backend = NULL;
    if (!start_driver(&gpu, &count, error))
        return false;
    if (ordinal >= count)
        return FAIL_MACHINE(error, "there is no GPU %d: the driver sees %d", ordinal, count);
    // Asked before we make a context, which could itself starve whoever is there.
    struct nvml_usage usage;
    gpu.nvml = nvml_open(cuda_uuid(&gpu.cuda, ordinal).text);
    state->idle = !nvml_usage(gpu.nvml, (unsigned)getpid(), &usage) || !usage.processes;
    if (only_if_idle && !state->idle)
        return true;

    CUcontext context;
    size_t free_bytes, total;
    if (!CALL(&gpu, error, cuDeviceGetName, state->name, sizeof state->name - 1, ordinal) ||
        !CALL(&gpu, error, cuDevicePrimaryCtxRetain, &context, ordinal) ||
        !CALL(&gpu, error, cuCtxSetCurrent, context) || !CALL(&gpu, error, cuMemGetInfo, &free_bytes, &total))
        return false;
    state->idle &= total - free_bytes <= CONTEXT_ALLOWANCE;
    state->free_bytes = free_bytes;
    gpu.base.size = total;
    struct cuda_backend *opened = HEAP_NEW(struct cuda_backend);
    *opened = gpu;
    if (only_if_idle && !state->idle)
        close_gpu(&opened->base);
    else
        *backend = &opened->base;
    return true;
}
