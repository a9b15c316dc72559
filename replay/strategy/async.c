// The driver's stream-ordered pool. On a real GPU it is that pool itself. On `sim` it is a model, after the
// addresses that the real one gives: one range for all streams, best fit, and growth by whole chunks.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/device/driver_pool.h"
#include "replay/strategy/pages.h"
#include "replay/strategy/strategy.h"

#define CHUNK (32 * MIB)
#define STEP 512

struct async_pool {
    struct gpumem_device *device;
    struct device *real; // null for the model
    struct arena arena;
};

static void *create(struct gpumem_device *device)
{
    struct async_pool *pool = HEAP_NEW(struct async_pool);
    pool->device = device;
    if (device_of(device)->backend->real) {
        pool->real = device_of(device);
        pool->real->external = true;
    }
    return pool;
}

static void destroy(void *self)
{
    arena_destroy(&((struct async_pool *)self)->arena);
    free(self);
}

static void trim(void *self, uint64_t private_pool)
{
    struct async_pool *pool = self;
    pool->device->wait_for_frees(pool->device);
    if (pool->real)
        driver_pool_trim(pool->real);
    for (struct block *block = arena_fit(&pool->arena, CHUNK), *next; block; block = next) {
        next = block_next(block);
        block_unmap_pages(block, pool->device, CHUNK);
    }
}

static bool take(struct async_pool *pool, uint64_t size, struct gpumem_grant *grant)
{
    if (pool->real)
        return driver_pool_allocate(pool->real, size, &grant->address);
    struct block *block = arena_fit(&pool->arena, size);
    if (!block && within_limit(pool->device, round_up(size, CHUNK)))
        block = arena_grow(&pool->arena, pool->device, CHUNK, size);
    if (!block)
        return false;
    *grant = block_grant(block, 0, size);
    return true;
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    uint64_t size = round_up(request->size, STEP);
    if (take(self, size, grant))
        return true;
    trim(self, 0);
    return take(self, size, grant);
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct async_pool *pool = self;
    if (pool->real)
        driver_pool_free(pool->real, grant.address);
    else
        block_free(pool, request, grant);
}

static uint64_t largest_free_block(void *self)
{
    const struct block *block = arena_largest(&((struct async_pool *)self)->arena);
    return block ? block->size : 0;
}

static const char *set(void *self, const char *key, const char *value)
{
    return text_equal(value, "cudaMallocAsync") ? NULL : "this strategy is the backend cudaMallocAsync";
}

const struct gpumem_strategy async_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "async",
    .summary = "the driver's stream-ordered pool (cudaMallocAsync); on sim, a model of it",
    .settings =
        (const struct gpumem_setting[]){{"backend", "cudaMallocAsync, which also chooses this strategy"},
                                        {0}},
    .set = set,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .trim = trim,
    .largest_free_block = largest_free_block,
};
