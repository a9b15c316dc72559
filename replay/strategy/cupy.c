// CuPy's MemoryPool: one arena for each stream, best fit, exact splits, and segments of just the size asked
// for.
#include "lib/containers.h"
#include "replay/strategy/blocks.h"
#include "replay/strategy/strategy.h"

#define STEP 512

struct cupy_pool {
    struct device *device;
    struct {
        uint64_t key; // the stream
        struct arena *value;
    } * arenas;
};

static void *create(struct device *device)
{
    struct cupy_pool *pool = HEAP_NEW(struct cupy_pool);
    pool->device = device;
    return pool;
}

static void destroy(void *self)
{
    struct cupy_pool *pool = self;
    for (ptrdiff_t i = 0; i < hmlen(pool->arenas); i++) {
        arena_destroy(pool->arenas[i].value);
        free(pool->arenas[i].value);
    }
    hmfree(pool->arenas);
    free(pool);
}

static void trim(void *self, uint64_t private_pool)
{
    struct cupy_pool *pool = self;
    device_wait_for_frees(pool->device);
    for (ptrdiff_t i = 0; i < hmlen(pool->arenas); i++) {
        for (struct block *block = arena_best_fit(pool->arenas[i].value, 0), *next; block; block = next) {
            next = block_next(block);
            if (block_is_whole(block)) {
                device_free(pool->device, block->address);
                block_remove(block);
            }
        }
    }
}

static struct block *grow(struct cupy_pool *pool, struct arena *arena, uint64_t size)
{
    uint64_t address;
    return device_allocate(pool->device, size, &address) ? arena_add(arena, address, size, BLOCK_FREE) : NULL;
}

static bool allocate(void *self, const struct request *request, struct grant *grant)
{
    struct cupy_pool *pool = self;
    struct arena *arena = hmget(pool->arenas, request->stream);
    if (!arena) {
        arena = HEAP_NEW(struct arena);
        hmput(pool->arenas, request->stream, arena);
    }
    uint64_t size = round_up(request->size, STEP);
    struct block *block = arena_best_fit(arena, size);
    if (!block)
        block = grow(pool, arena, size);
    if (!block) {
        trim(pool, 0);
        block = grow(pool, arena, size);
    }
    if (!block)
        return false;
    block = block_mark(block, 0, size, BLOCK_USED);
    *grant = (struct grant){block->address, block};
    return true;
}

static void free_request(void *self, struct grant grant)
{
    struct block *block = grant.handle;
    block_mark(block, 0, block->size, BLOCK_FREE);
}

const struct strategy cupy_strategy = {
    .name = "cupy",
    .summary = "CuPy's default memory pool",
    .settings = (const struct setting[]){{0}},
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .trim = trim,
};
