// CuPy's MemoryPool: one arena for each stream, best fit, exact splits, and segments of just the size asked
// for.
#include "lib/containers.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"

#define STEP 512

struct cupy_pool {
    struct gpumem_device *device;
    struct stream_arena *arenas;
    struct arena_queue idle;
};

static void *create(struct gpumem_device *device)
{
    struct cupy_pool *pool = HEAP_NEW(struct cupy_pool);
    pool->device = device;
    return pool;
}

static void destroy(void *self)
{
    stream_arenas_destroy(((struct cupy_pool *)self)->arenas);
    arrfree(((struct cupy_pool *)self)->idle.arenas);
    free(self);
}

static void trim(void *self, uint64_t private_pool)
{
    struct cupy_pool *pool = self;
    pool->device->wait_for_frees(pool->device);
    struct arena **idle = arena_queue_settle(&pool->idle);
    FOR_EACH (arena, idle)
        arena_release_idle(*arena, pool->device);
}

static struct arena *arena_of(struct cupy_pool *pool, uint64_t stream)
{
    struct arena *arena = arena_of_stream(&pool->arenas, stream, FIT_BEST);
    arena->queue = &pool->idle;
    return arena;
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct cupy_pool *pool = self;
    struct arena *arena = arena_of(pool, request->stream);
    uint64_t size = round_up(request->size, STEP);
    struct block *block = arena_fit(arena, size);
    if (!block)
        block = segment_take(arena, pool->device, size);
    if (!block) {
        trim(pool, 0);
        block = segment_take(arena, pool->device, size);
    }
    if (block)
        *grant = block_grant(block, 0, size);
    return block;
}

static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    struct cupy_pool *pool = self;
    uint64_t stream = segment->block_count ? segment->blocks->stream : segment->stream;
    return segment_restore(arena_of(pool, stream), pool->device, segment, STEP);
}

const struct gpumem_strategy cupy_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "cupy",
    .summary = "CuPy's default memory pool",
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = block_free,
    .trim = trim,
    .restore = restore,
};
