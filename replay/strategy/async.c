// The driver's stream-ordered pool, with every request on one stream. On a real GPU it is that pool itself.
//
// What it reserves depends on timing, since a freed block merges with the rest of the free memory only once
// the GPU has passed the free. A replay runs no kernels, so it reckons from the recorded times when the GPU
// would have caught up, and lets frees settle then and only then. That gives the same result in every run and
// on both devices.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/device/driver_pool.h"
#include "replay/strategy/async_model.h"
#include "replay/strategy/strategy.h"

// The GPU is taken to work through this many requested bytes in a microsecond. It is fitted to real runs.
#define GPU_PACE 50e3

struct async_pool {
    struct gpumem_device *device;
    struct device *real; // null for the model
    struct async_model model;
    double busy_until_us;
    bool unsettled;
};

static void *create(struct gpumem_device *device)
{
    struct async_pool *pool = HEAP_NEW(struct async_pool);
    pool->device = device;
    async_model_init(&pool->model, device);
    if (device_of(device)->backend->real) {
        pool->real = device_of(device);
        pool->real->external = true;
    }
    return pool;
}

static void destroy(void *self)
{
    async_model_destroy(&((struct async_pool *)self)->model);
    free(self);
}

static const char *set(void *self, const char *key, const char *value)
{
    if (text_equal(key, "per_process_memory_fraction"))
        return setting_limit(((struct async_pool *)self)->device, value);
    return text_equal(value, "cudaMallocAsync") ? NULL : "this strategy is the backend cudaMallocAsync";
}

static void pass_time(struct async_pool *pool, uint64_t now_us)
{
    if ((double)now_us < pool->busy_until_us)
        return;
    if (pool->unsettled && pool->real)
        driver_pool_settle(pool->real);
    async_model_settle(&pool->model);
    pool->unsettled = false;
    pool->busy_until_us = (double)now_us;
}

static void trim(void *self, uint64_t private_pool)
{
    struct async_pool *pool = self;
    pool->device->wait_for_frees(pool->device);
    if (pool->real)
        driver_pool_trim(pool->real);
    async_model_trim(&pool->model);
}

static bool take(struct async_pool *pool, uint64_t size, struct gpumem_grant *grant)
{
    return pool->real ? driver_pool_allocate(pool->real, size, &grant->address)
                      : async_model_allocate(&pool->model, size, grant);
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct async_pool *pool = self;
    pass_time(pool, request->time_us);
    pool->busy_until_us += (double)request->size / GPU_PACE;
    if (take(pool, request->size, grant))
        return true;
    trim(pool, 0);
    return take(pool, request->size, grant);
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct async_pool *pool = self;
    pass_time(pool, request->time_us);
    pool->unsettled = true;
    if (pool->real)
        driver_pool_free(pool->real, grant.address);
    else
        async_model_free(&pool->model, grant);
}

static uint64_t largest_free_block(void *self)
{
    const struct block *block = arena_largest(&((struct async_pool *)self)->model.unsettled);
    return block ? block->size : 0;
}

const struct gpumem_strategy async_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "async",
    .summary = "the driver's stream-ordered pool (cudaMallocAsync); on sim, a model of it",
    .settings =
        (const struct gpumem_setting[]){
            {"backend", "cudaMallocAsync, which also chooses this strategy"},
            {"per_process_memory_fraction", "the pool's limit, as a share of the capacity"},
            {0}},
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .set = set,
    .trim = trim,
    .largest_free_block = largest_free_block,
};
