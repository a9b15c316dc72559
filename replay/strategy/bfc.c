// XLA's best-fit-with-coalescing allocator, which JAX and TensorFlow use. It knows no streams, and its bins
// come to plain best fit.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"

#define FIRST_SEGMENT (2 * MIB)
#define DEFAULT_WASTE (128 * MIB)

struct bfc_pool {
    struct gpumem_device *device;
    bool preallocate, collects;
    double share, waste_share;
    uint64_t fixed_limit;         // 0 to go by the share
    uint64_t limit, next_segment; // 0 until the first request
    struct region elastic;        // stands for the preallocation where there is no limit
    struct arena arena;
};

static void *create(struct gpumem_device *device)
{
    struct bfc_pool *pool = HEAP_NEW(struct bfc_pool);
    *pool = (struct bfc_pool){.device = device, .preallocate = true, .share = 0.75};
    return pool;
}

static void destroy(void *self)
{
    arena_destroy(&((struct bfc_pool *)self)->arena);
    free(self);
}

static const char *set_share(struct bfc_pool *pool, const char *value)
{
    pool->fixed_limit = 0;
    if (setting_share(value, &pool->share) || pool->share == 0)
        return "it must be above 0, and at most 1";
    return pool->device->query(pool->device, GPUMEM_CAPACITY) == GPUMEM_UNLIMITED ? SETTING_NEEDS_CAPACITY
                                                                                  : NULL;
}

static const char *set(void *self, const char *key, const char *value)
{
    struct bfc_pool *pool = self;
    if (text_equal(key, "preallocate"))
        return setting_switch(value, &pool->preallocate);
    if (text_equal(key, "allow_growth")) {
        const char *wrong = setting_switch(value, &pool->preallocate);
        pool->preallocate = !pool->preallocate;
        return wrong;
    }
    if (text_equal(key, "garbage_collection"))
        return setting_switch(value, &pool->collects);
    if (text_equal(key, "fragmentation_fraction"))
        return setting_share(value, &pool->waste_share);
    if (text_equal(key, "mem_fraction"))
        return set_share(pool, value);
    const char *wrong = setting_size(value, &pool->fixed_limit);
    return wrong ? wrong : pool->fixed_limit ? NULL : "it must be above 0";
}

static void settle_limit(struct bfc_pool *pool)
{
    if (pool->limit)
        return;
    struct gpumem_device *device = pool->device;
    uint64_t limit = pool->fixed_limit ? pool->fixed_limit : device->query(device, GPUMEM_CAPACITY);
    if (!pool->fixed_limit && limit != GPUMEM_UNLIMITED)
        limit = round_up((uint64_t)(pool->share * (double)limit), GPUMEM_PAGE);
    pool->limit = MAX(MIN(limit, device->query(device, GPUMEM_LIMIT)), 1);
    pool->next_segment =
        round_up(pool->preallocate ? pool->limit : MIN(pool->limit, FIRST_SEGMENT), GPUMEM_ALIGNMENT);
}

static uint64_t left_below_limit(struct bfc_pool *pool)
{
    return round_down(sub_saturating(pool->limit, pool->device->query(pool->device, GPUMEM_RESERVED)),
                      GPUMEM_ALIGNMENT);
}

static struct block *grow(struct bfc_pool *pool, uint64_t size)
{
    struct region *elastic = &pool->elastic;
    if (pool->preallocate && pool->limit == GPUMEM_UNLIMITED)
        return !elastic->size && region_take(elastic, pool->device, GPUMEM_UNLIMITED)
                   ? arena_add(&pool->arena, elastic->address, elastic->size, BLOCK_FREE)
                   : NULL;
    if (size > left_below_limit(pool))
        return NULL;
    bool outgrown = size > pool->next_segment;
    while (size > pool->next_segment)
        pool->next_segment *= 2;
    struct block *block = NULL;
    for (uint64_t bytes = MIN(pool->next_segment, left_below_limit(pool)); !block && bytes >= size;) {
        block = segment_take(&pool->arena, pool->device, bytes);
        bytes = MIN(round_up((uint64_t)((float)bytes * 0.9F), GPUMEM_ALIGNMENT), bytes - GPUMEM_ALIGNMENT);
    }
    if (block && !outgrown)
        pool->next_segment = MIN(pool->next_segment * 2, SIZE_LARGEST);
    return block;
}

// True where it made room.
static bool collect_garbage(struct bfc_pool *pool, uint64_t size)
{
    uint64_t idle = 0;
    for (struct block *block = NULL; (block = arena_next_idle(&pool->arena, block));)
        idle += block->size;
    if (!pool->collects || pool->elastic.size || !idle || size > left_below_limit(pool) + idle)
        return false;
    arena_release_idle(&pool->arena, pool->device);
    return true;
}

static struct block *find_block(struct bfc_pool *pool, uint64_t size)
{
    struct block *block = arena_fit(&pool->arena, size);
    // A preallocated pool keeps its untouched end for last, since collective operations share that.
    if (block && pool->preallocate && !block->above && block_next(block))
        return block_next(block);
    if (!block)
        block = grow(pool, size);
    if (!block && collect_garbage(pool, size))
        block = grow(pool, size);
    return block && block->size >= size ? block : NULL;
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct bfc_pool *pool = self;
    settle_limit(pool);
    uint64_t size = round_up(request->size, GPUMEM_ALIGNMENT);
    struct block *block = find_block(pool, size);
    if (!block) {
        pool->device->wait_for_frees(pool->device);
        block = find_block(pool, size);
    }
    if (!block)
        return false;
    uint64_t waste =
        pool->waste_share > 0 ? (uint64_t)(pool->waste_share * (double)pool->limit) : DEFAULT_WASTE;
    if (block->size - size < MIN(size, waste))
        size = block->size;
    if (pool->elastic.size && !region_back(&pool->elastic, pool->device, block->address + size))
        return false;
    *grant = block_grant(block, 0, size);
    return true;
}

// To show its requests, a job may have been recorded under another allocator, whose segments are not ours.
static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    struct bfc_pool *pool = self;
    settle_limit(pool);
    bool doubled =
        !pool->preallocate && segment->size >= FIRST_SEGMENT && !(segment->size & (segment->size - 1));
    bool large = segment->size >= pool->limit / (pool->preallocate ? 2 : 8);
    if (!(doubled || large) || !segment_restore(&pool->arena, pool->device, segment, GPUMEM_ALIGNMENT))
        return false;
    while (pool->next_segment <= segment->size)
        pool->next_segment *= 2;
    return true;
}

const struct gpumem_strategy bfc_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "bfc",
    .summary = "the allocator of JAX and TensorFlow, with JAX's defaults",
    .settings =
        (const struct gpumem_setting[]){
            {"preallocate", "true (the default) takes the whole limit at once; false grows by doubling"},
            {"allow_growth", "TensorFlow's name for the opposite of that"},
            {"mem_fraction",
             "the limit, as a share of the capacity (default: 0.75; with no capacity, what it needs)"},
            {"memory_limit", "the limit, as a SIZE"},
            {"garbage_collection", "true releases idle segments before a request fails (default: false)"},
            {"fragmentation_fraction",
             "the most that a block may waste, as a share of the limit (default: 128MiB)"},
            {0},
        },
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = block_free,
    .set = set,
    .restore = restore,
};
