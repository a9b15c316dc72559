// The three ways in which PyTorch's allocator gives memory back.
#include "lib/containers.h"
#include "replay/strategy/pytorch/pool.h"

static bool releasable(const struct block *block)
{
    return block_is_whole(block) && !block->expandable;
}

// A growing array of the idle segments of the default large caches.
static struct block **idle_large_segments(struct pytorch_pool *pool)
{
    struct block **idle = NULL;
    struct arena **arenas = arena_queue_settle(&pool->idle_large);
    FOR_EACH (arena, arenas)
        for (struct block *block = NULL; (block = arena_next_idle(*arena, block));)
            arrput(idle, block);
    return idle;
}

void pytorch_collect_garbage(struct pytorch_pool *pool)
{
    struct gpumem_device *device = pool->device;
    uint64_t limit = device->query(device, GPUMEM_LIMIT);
    uint64_t goal = (uint64_t)(pool->settings.collection_threshold * (double)limit);
    if (pool->settings.collection_threshold == 0 || limit == GPUMEM_UNLIMITED ||
        device->query(device, GPUMEM_RESERVED) <= goal)
        return;
    // Each pass releases all of at least the mean age, however far past the goal that goes.
    struct block **idle = idle_large_segments(pool);
    while (arrlen(idle) && device->query(device, GPUMEM_RESERVED) > goal) {
        uint64_t total_age = 0, count = arrlenu(idle);
        FOR_EACH (block, idle)
            total_age += pool->searches - (*block)->freed_at;
        for (size_t i = count; i--;) {
            if ((pool->searches - idle[i]->freed_at) * count >= total_age) {
                segment_release(idle[i], pool->device);
                arrdelswap(idle, i);
            }
        }
    }
    arrfree(idle);
}

bool pytorch_release_oversize(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    uint64_t oversize = pool->settings.max_split;
    if (oversize == SIZE_UNLIMITED)
        return false;
    uint64_t wanted = MAX(size, oversize), released = 0;
    struct block *block = arena_fit(&cache->arena, wanted);
    if (block && releasable(block))
        return segment_release(block, pool->device);
    block = block ? block_previous(block) : arena_largest(&cache->arena);
    while (block && block->size >= oversize && released < wanted) {
        struct block *smaller = block_previous(block);
        if (releasable(block))
            released += segment_release(block, pool->device);
        block = smaller;
    }
    return released >= wanted;
}

static void release_queue(struct pytorch_pool *pool, struct arena_queue *queue, uint64_t private_pool)
{
    struct arena **arenas = arena_queue_settle(queue);
    for (size_t i = 0; i < arrlenu(arenas); i++) {
        struct cache *cache = (struct cache *)arenas[i];
        uint64_t owner = cache->key.private_pool;
        if ((!owner || hmgets(pool->private_pools, owner).closed) && (!private_pool || owner == private_pool))
            arena_release_idle(&cache->arena, pool->device);
    }
}

void pytorch_trim(void *self, uint64_t private_pool)
{
    struct pytorch_pool *pool = self;
    pool->device->wait_for_frees(pool->device);
    release_queue(pool, &pool->idle_large, private_pool);
    release_queue(pool, &pool->idle_others, private_pool);
}
