#include "replay/strategy/pytorch/pool.h"

#include "lib/containers.h"
#include "lib/text.h"

static void *create_caching(struct gpumem_device *device)
{
    struct pytorch_pool *pool = HEAP_NEW(struct pytorch_pool);
    pool->device = device;
    pool->settings = pytorch_default_settings();
    return pool;
}

static void *create_expandable(struct gpumem_device *device)
{
    struct pytorch_pool *pool = create_caching(device);
    pool->settings.expandable = true;
    return pool;
}

static void destroy(void *self)
{
    struct pytorch_pool *pool = self;
    for (ptrdiff_t i = 0; i < hmlen(pool->caches); i++) {
        arena_destroy(&pool->caches[i].value->arena);
        free(pool->caches[i].value);
    }
    hmfree(pool->caches);
    hmfree(pool->private_pools);
    arrfree(pool->idle_large.arenas);
    arrfree(pool->idle_others.arenas);
    free(pool);
}

static struct cache *cache_for(struct pytorch_pool *pool, struct cache_key key)
{
    struct cache **last = &pool->last_caches[key.small];
    if (*last && (*last)->key.stream == key.stream && (*last)->key.private_pool == key.private_pool)
        return *last;
    struct cache *cache = hmget(pool->caches, key);
    if (!cache) {
        cache = HEAP_NEW(struct cache);
        cache->key = key;
        cache->arena.page = key.small ? PYTORCH_SMALL_SEGMENT : pool->settings.large_segment;
        cache->arena.clock = &pool->searches;
        cache->arena.queue = key.small || key.private_pool ? &pool->idle_others : &pool->idle_large;
        hmput(pool->caches, key, cache);
    }
    return *last = cache;
}

static struct private_pool *private_pool_numbered(struct pytorch_pool *pool, uint64_t number)
{
    if (hmgeti(pool->private_pools, number) < 0)
        hmputs(pool->private_pools, (struct private_pool){number});
    return hmgetp(pool->private_pools, number);
}

// Expandable segments are off in a pool that takes its memory from the program's own allocator.
static bool expands(struct pytorch_pool *pool, const struct cache *cache)
{
    uint64_t owner = cache->key.private_pool;
    return pool->settings.expandable && !(owner && private_pool_numbered(pool, owner)->own_allocator);
}

static uint64_t rounded(const struct pytorch_settings *settings, uint64_t size)
{
    if (size <= PYTORCH_BLOCK_STEP)
        return PYTORCH_BLOCK_STEP;
    int power = 63 - __builtin_clzll(size);
    uint64_t divisions = settings->divisions[MIN(MAX(power - 20, 0), DIVISION_INTERVALS - 1)];
    if (divisions > 1 && size > PYTORCH_BLOCK_STEP * divisions)
        return round_up(size, (UINT64_C(1) << power) / divisions);
    return round_up(size, PYTORCH_BLOCK_STEP);
}

static struct block *find_cached(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    const struct pytorch_settings *settings = &pool->settings;
    pool->searches += !cache->key.small && !cache->key.private_pool;
    struct block *block = expandable_choose(expands(pool, cache), arena_fit(&cache->arena, size));
    // An oversize block is never split, so it serves only a request of nearly its size.
    uint64_t spare =
        settings->max_non_split_rounding ? settings->max_non_split_rounding : settings->large_segment;
    uint64_t too_large = size < settings->max_split ? settings->max_split : size + spare;
    return block && block->size < too_large ? block : NULL;
}

static struct block *grow(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    uint64_t segment = pytorch_segment_size(size, pool->settings.large_segment);
    if (!within_limit(pool->device, segment))
        return NULL;
    if (expands(pool, cache))
        return expandable_grow(pool, cache, size);
    return segment_take(&cache->arena, pool->device, segment);
}

// The retry ladder: each rung gives up more of the cache.
static struct block *find_block(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    struct block *block = find_cached(pool, cache, size);
    if (block)
        return block;
    pytorch_collect_garbage(pool);
    block = grow(pool, cache, size);
    if (!block && pytorch_release_oversize(pool, cache, size))
        block = grow(pool, cache, size);
    if (block || (cache->key.private_pool && !pool->private_may_release))
        return block;
    pytorch_trim(pool, 0);
    return grow(pool, cache, size);
}

// Hands out `size` bytes from `offset` on, with the rest of the block where that is not worth keeping.
static struct gpumem_grant hand_out(struct pytorch_pool *pool, const struct cache *cache, struct block *block,
                                    uint64_t offset, uint64_t size)
{
    uint64_t rest = block->size - offset - size;
    bool splits = cache->key.small || expands(pool, cache)
                      ? rest >= PYTORCH_BLOCK_STEP
                      : size < pool->settings.max_split && rest > PYTORCH_LARGEST_SMALL;
    if (cache->key.private_pool && private_pool_numbered(pool, cache->key.private_pool)->no_split)
        splits = false;
    return block_grant(block, offset, splits ? size : size + rest);
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct pytorch_pool *pool = self;
    uint64_t size = rounded(&pool->settings, request->size);
    struct cache *cache = cache_for(
        pool, (struct cache_key){request->stream, request->private_pool, size <= PYTORCH_LARGEST_SMALL});
    if (request->private_pool)
        private_pool_numbered(pool, request->private_pool)->closed = false;
    struct block *block = find_block(pool, cache, size);
    if (block)
        *grant = hand_out(pool, cache, block, 0, size);
    return block;
}

static void close_private_pool(void *self, uint64_t private_pool)
{
    private_pool_numbered(self, private_pool)->closed = true;
}

void pytorch_follow_rule(struct pytorch_pool *pool, uint64_t private_pool, const char *rule)
{
    if (text_equal(rule, PYTORCH_POOL_NO_SPLIT))
        private_pool_numbered(pool, private_pool)->no_split = true;
    else if (text_equal(rule, PYTORCH_POOL_OWN_ALLOCATOR))
        private_pool_numbered(pool, private_pool)->own_allocator = true;
    else
        pool->private_may_release = text_equal(rule, PYTORCH_POOLS_MAY_RELEASE);
}

static uint64_t largest_free_block(void *self)
{
    struct pytorch_pool *pool = self;
    uint64_t largest = 0;
    for (ptrdiff_t i = 0; i < hmlen(pool->caches); i++) {
        const struct block *block = arena_largest(&pool->caches[i].value->arena);
        largest = MAX(largest, block ? block->size : 0);
    }
    return largest;
}

static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    struct pytorch_pool *pool = self;
    struct cache *cache =
        cache_for(pool, (struct cache_key){segment->stream, segment->private_pool, segment->small});
    struct block *block = segment->mapped ? expandable_restore(pool, cache, segment)
                                          : segment_take(&cache->arena, pool->device, segment->size);
    if (!block)
        return false;
    // From the top down, so that each block's unsplit tail ends where the next block starts.
    uint64_t start = block->size - segment->size;
    for (size_t i = segment->block_count; i--;) {
        struct gpumem_saved_block *saved = &segment->blocks[i];
        uint64_t offset = start + (saved->address - segment->address);
        if (block->state != BLOCK_FREE || offset >= block->size)
            return false;
        uint64_t size = MAX(rounded(&pool->settings, saved->size), saved->extent);
        saved->grant = hand_out(pool, cache, block, offset, MIN(size, block->size - offset));
    }
    return true;
}

#define OPERATIONS                                                                                           \
    .settings = pytorch_setting_list, .destroy = destroy, .allocate = allocate, .free = block_free,          \
    .set = pytorch_set, .trim = pytorch_trim, .close_private_pool = close_private_pool,                      \
    .largest_free_block = largest_free_block, .restore = restore

const struct gpumem_strategy caching_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "caching",
    .summary = "PyTorch's default allocator",
    .create = create_caching,
    OPERATIONS,
};

const struct gpumem_strategy expandable_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "expandable",
    .summary = "PyTorch's allocator with expandable_segments:True",
    .create = create_expandable,
    OPERATIONS,
};
