#include "replay/strategy/pluggable.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <setjmp.h>
#include <unwind.h>

#include "lib/containers.h"
#include "lib/cuda.h"
#include "lib/text.h"
#include "replay/device/device.h"

// Those in PyTorch's manual, and RMM's.
static const char *const usual_names[][2] = {{"my_malloc", "my_free"}, {"allocate", "deallocate"}};

static void *library;
static jmp_buf thrown;

struct pluggable_pool {
    struct device *device;
    struct cuda cuda;
    CUdevice ordinal;
    void *(*allocate)(size_t size, int ordinal, CUstream stream);
    void (*free)(void *memory, size_t size, int ordinal, CUstream stream);
    struct {
        uint64_t key; // the recorded one
        CUstream value;
    } * streams;
    uint64_t held; // what its calls have added to this process's memory
};

#define CALL(pool, function, ...)                                                                            \
    device_outcome((pool)->device, cuda_check(&(pool)->cuda, (pool)->cuda.function(__VA_ARGS__), #function,  \
                                              &(pool)->device->error))

static void find_usual_names(struct pluggable_pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(usual_names) && !(pool->allocate && pool->free); i++) {
        pool->allocate = dlsym(library, usual_names[i][0]);
        pool->free = dlsym(library, usual_names[i][1]);
    }
}

bool pluggable_has_usual_names(void)
{
    struct pluggable_pool pool = {0};
    find_usual_names(&pool);
    return pool.allocate && pool.free;
}

static void *create(struct gpumem_device *device)
{
    struct pluggable_pool *pool = HEAP_NEW(struct pluggable_pool);
    pool->device = device_of(device);
    pool->device->external = true;
    // The library outlives each of its pools, and keeps its memory.
    pool->held = pool->device->reserved;
    find_usual_names(pool);
    if (device_outcome(pool->device, cuda_load(&pool->cuda, &pool->device->error)))
        CALL(pool, cuCtxGetDevice, &pool->ordinal);
    return pool;
}

static void destroy(void *self)
{
    hmfree(((struct pluggable_pool *)self)->streams);
    free(self);
}

static const char *set(void *self, const char *key, const char *value)
{
    struct pluggable_pool *pool = self;
    void *function = dlsym(library, value);
    if (text_equal(key, "alloc_fn"))
        pool->allocate = function;
    else
        pool->free = function;
    return function ? NULL : "the library has no such function";
}

static bool start(void *self)
{
    struct pluggable_pool *pool = self;
    return (pool->allocate && pool->free) || device_blame(pool->device, "it needs both alloc_fn and free_fn");
}

// A recorded stream is only a number here, so each gets a real one.
static CUstream stream_for(struct pluggable_pool *pool, uint64_t recorded)
{
    CUstream stream = hmget(pool->streams, recorded);
    if (recorded && !stream && CALL(pool, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
        hmput(pool->streams, recorded, stream);
    return stream;
}

static uint64_t process_bytes(struct pluggable_pool *pool)
{
    struct gpu_usage usage = {0};
    (void)BACKEND(pool->device, usage, &usage);
    pool->device->blurred |= usage.blurred;
    return usage.own;
}

// False where the library now holds more than it may.
static bool account(struct pluggable_pool *pool, uint64_t before)
{
    pool->held = sub_saturating(pool->held + process_bytes(pool), before);
    return device_resize(pool->device, pool->held);
}

static bool is_on_gpu(struct pluggable_pool *pool, uint64_t address)
{
    int ordinal;
    return pool->cuda.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) ==
           CUDA_SUCCESS;
}

// PyTorch frees on the stream of the allocation.
static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct pluggable_pool *pool = self;
    uint64_t before = process_bytes(pool);
    pool->free((void *)grant.address, request->size, pool->ordinal, stream_for(pool, request->stream));
    account(pool, before);
}

// An unwinder's personality routine that stands for `catch (...)`. Its second call comes once the library's
// own frames are cleaned up.
__attribute__((used)) static _Unwind_Reason_Code catch_all(int version, _Unwind_Action phase)
{
    if (phase & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    longjmp(thrown, 1);
}

// RMM and most other C++ libraries throw where they have no memory. That gives 0 here.
static uint64_t call_allocate(struct pluggable_pool *pool, uint64_t size, CUstream stream)
{
    __asm__(".cfi_personality 0x1b, catch_all"); // 0x1b: a 32-bit offset
    if (setjmp(thrown))
        return 0;
    return (uintptr_t)pool->allocate(size, pool->ordinal, stream);
}

// False where the library now holds more than it may.
static bool ask(struct pluggable_pool *pool, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    CUstream stream = stream_for(pool, request->stream);
    uint64_t before = process_bytes(pool);
    grant->address = call_allocate(pool, request->size, stream);
    return account(pool, before);
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct pluggable_pool *pool = self;
    bool allowed = ask(pool, request, grant);
    if (!grant->address && device_fits(pool->device, request->size) && device_make_room(pool->device))
        allowed = ask(pool, request, grant);
    if (!grant->address)
        return device_fits(pool->device, request->size) && device_refused(pool->device, request->size);
    if (!is_on_gpu(pool, grant->address) || !is_on_gpu(pool, grant->address + request->size - 1))
        return device_blame(pool->device,
                            "it granted %" PRIu64 " bytes at %#" PRIx64
                            ", which is memory that the driver does not know",
                            request->size, grant->address);
    if (!allowed)
        free_request(pool, request, *grant);
    return allowed;
}

static struct gpumem_strategy pluggable_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .settings = (const struct gpumem_setting[]){{"alloc_fn"}, {"free_fn"}, {0}},
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .set = set,
    .start = start,
};

const struct gpumem_strategy *pluggable_adopt(void *handle, const char *name)
{
    library = handle;
    pluggable_strategy.name = name;
    return &pluggable_strategy;
}

bool pluggable_is(const struct gpumem_strategy *strategy)
{
    return strategy == &pluggable_strategy;
}
