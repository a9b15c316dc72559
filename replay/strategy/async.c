// The driver's stream-ordered pool. On a real GPU it is that pool itself. On `sim` it is a model, after the
// addresses that the real one gives: one range for all streams, best fit, and growth by whole chunks.
#include "lib/containers.h"
#include "replay/strategy/pages.h"
#include "replay/strategy/strategy.h"

#define CHUNK (32 * MIB)
#define STEP 512

struct async_pool {
    struct device *device;
    struct arena arena;
};

static void *create(struct device *device)
{
    struct async_pool *pool = HEAP_NEW(struct async_pool);
    pool->device = device;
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
    device_wait_for_frees(pool->device);
    if (pool->device->backend->real)
        device_pool_trim(pool->device);
    for (struct block *block = arena_best_fit(&pool->arena, CHUNK), *next; block; block = next) {
        next = block_next(block);
        block_unmap_pages(block, pool->device, CHUNK);
    }
}

static bool take(struct async_pool *pool, uint64_t size, struct grant *grant)
{
    if (pool->device->backend->real)
        return device_pool_allocate(pool->device, size, &grant->address);
    struct block *block = arena_best_fit(&pool->arena, size);
    if (!block && device_within_limit(pool->device, round_up(size, CHUNK)))
        block = arena_grow(&pool->arena, pool->device, CHUNK, size);
    if (!block)
        return false;
    block = block_mark(block, 0, size, BLOCK_USED);
    *grant = (struct grant){block->address, block};
    return true;
}

static bool allocate(void *self, const struct request *request, struct grant *grant)
{
    uint64_t size = round_up(request->size, STEP);
    if (take(self, size, grant))
        return true;
    trim(self, 0);
    return take(self, size, grant);
}

static void free_request(void *self, struct grant grant)
{
    struct async_pool *pool = self;
    struct block *block = grant.handle;
    if (pool->device->backend->real)
        device_pool_free(pool->device, grant.address);
    else
        block_mark(block, 0, block->size, BLOCK_FREE);
}

static uint64_t largest_free_block(void *self)
{
    const struct block *block = arena_largest(&((struct async_pool *)self)->arena);
    return block ? block->size : 0;
}

const struct strategy async_strategy = {
    .name = "async",
    .summary = "the driver's stream-ordered pool (cudaMallocAsync); on sim, a model of it",
    .settings = (const struct setting[]){{0}},
    .is_the_drivers = true,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .trim = trim,
    .largest_free_block = largest_free_block,
};
