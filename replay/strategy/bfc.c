// XLA's best-fit-with-coalescing allocator, which JAX and TensorFlow use. It knows no streams, and its bins
// come to plain best fit.
#include <ctype.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/strategy/pages.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"

#define FIRST_SEGMENT (2 * MIB)
#define DEFAULT_WASTE (128 * MIB)

// A size, or a share of the capacity. A preallocated pool starts at the first of two, and may grow to the
// second.
struct amount {
    double share;
    uint64_t bytes; // 0 to go by the share
};

struct bfc_pool {
    struct gpumem_device *device;
    bool preallocate, collects, partitioned;
    double waste_share;
    struct amount start, end;     // the end is empty where it is the start
    uint64_t limit, next_segment; // 0 until the first request
    bool extends;                 // its one segment grows in place
    struct block *unmapped;       // what that has left
    struct region elastic;        // stands for the preallocation where there is no limit
    struct arena arena;
};

static void *create(struct gpumem_device *device)
{
    struct bfc_pool *pool = HEAP_NEW(struct bfc_pool);
    *pool = (struct bfc_pool){.device = device,
                              .preallocate = true,
                              .partitioned = true,
                              .start.share = 0.75,
                              .arena.page = GPUMEM_PAGE};
    return pool;
}

static void destroy(void *self)
{
    arena_destroy(&((struct bfc_pool *)self)->arena);
    free(self);
}

static const char *read_amount(struct bfc_pool *pool, bool is_share, const char *text, struct amount *amount)
{
    if (!is_share) {
        const char *wrong = setting_size(text, &amount->bytes);
        return wrong ? wrong : amount->bytes ? NULL : "it must be above 0";
    }
    if (setting_share(text, &amount->share) || amount->share == 0)
        return "it must be above 0, and at most 1";
    return pool->device->query(pool->device, GPUMEM_CAPACITY) == GPUMEM_UNLIMITED ? SETTING_NEEDS_CAPACITY
                                                                                  : NULL;
}

// As XLA writes them: START, START-END, or for a share START+, which ends at the whole GPU.
static const char *set_amounts(struct bfc_pool *pool, bool is_share, const char *value)
{
    char *start = heap_copy(value), *dash = strchr(start, '-');
    while (dash && dash > start && tolower((unsigned char)dash[-1]) == 'e')
        dash = strchr(dash + 1, '-');
    const char *end = dash ? dash + 1 : is_share && text_ends(start, "+") ? "1" : NULL;
    if (end)
        *(dash ? dash : strrchr(start, '+')) = '\0';
    pool->start = pool->end = (struct amount){0};
    const char *wrong = read_amount(pool, is_share, start, &pool->start);
    if (!wrong && end)
        wrong = read_amount(pool, is_share, end, &pool->end);
    if (!wrong && end && (pool->end.share < pool->start.share || pool->end.bytes < pool->start.bytes))
        wrong = "its end must not be below its start";
    free(start);
    return wrong;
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
    if (text_equal(key, "spatial_partitioning"))
        return setting_switch(value, &pool->partitioned);
    return set_amounts(pool, text_equal(key, "mem_fraction"), value);
}

static uint64_t bytes_of(struct bfc_pool *pool, struct amount amount)
{
    uint64_t capacity = pool->device->query(pool->device, GPUMEM_CAPACITY);
    if (amount.bytes || amount.share == 0)
        return amount.bytes;
    return capacity == GPUMEM_UNLIMITED ? capacity : (uint64_t)(amount.share * (double)capacity);
}

static void settle_limit(struct bfc_pool *pool)
{
    if (pool->limit)
        return;
    uint64_t most = pool->device->query(pool->device, GPUMEM_LIMIT), start = bytes_of(pool, pool->start);
    uint64_t end = round_down(MIN(bytes_of(pool, pool->end), most), GPUMEM_PAGE);
    if (!pool->start.bytes && start != GPUMEM_UNLIMITED)
        start = round_up(start, GPUMEM_PAGE);
    start = MAX(MIN(start, most), 1);
    bool grows = pool->preallocate && end > start;
    pool->extends = grows && pool->partitioned;
    pool->limit = grows ? end : start;
    pool->next_segment = round_up(pool->preallocate ? start : MIN(start, FIRST_SEGMENT),
                                  pool->extends ? GPUMEM_PAGE : GPUMEM_ALIGNMENT);
}

static uint64_t left_below_limit(struct bfc_pool *pool)
{
    return round_down(sub_saturating(pool->limit, pool->device->query(pool->device, GPUMEM_RESERVED)),
                      GPUMEM_ALIGNMENT);
}

// XLA serves such a pool from the top down, and grows it upwards. This is its mirror image.
static struct block *extend(struct bfc_pool *pool, uint64_t size)
{
    struct gpumem_device *device = pool->device;
    struct block *unmapped = pool->unmapped;
    uint64_t offset = unmapped->size - size;
    if (!device->map(device, unmapped->address + offset, size, size))
        return NULL;
    struct block *block = block_mark(unmapped, offset, size, BLOCK_FREE);
    pool->unmapped = block->below;
    return block;
}

// Takes the next segment, or less of it where the GPU is short, but at least `least`.
static struct block *take_segment(struct bfc_pool *pool, uint64_t least)
{
    uint64_t step = pool->extends ? GPUMEM_PAGE : GPUMEM_ALIGNMENT;
    struct block *block = NULL;
    for (uint64_t bytes = MIN(pool->next_segment, left_below_limit(pool)); !block && bytes >= least;) {
        block = pool->extends ? extend(pool, bytes) : segment_take(&pool->arena, pool->device, bytes);
        uint64_t less = (uint64_t)((float)bytes * 0.9F);
        bytes = MIN(pool->extends ? round_down(less, step) : round_up(less, step), bytes - step);
    }
    return block;
}

static bool start_extending(struct bfc_pool *pool)
{
    uint64_t address;
    if (!pool->unmapped && pool->device->reserve(pool->device, pool->limit, &address))
        pool->unmapped = arena_add(&pool->arena, address, pool->limit, BLOCK_UNMAPPED);
    if (!pool->unmapped || !take_segment(pool, GPUMEM_PAGE))
        return false;
    pool->next_segment = FIRST_SEGMENT;
    return true;
}

static struct block *grow(struct bfc_pool *pool, uint64_t size)
{
    struct region *elastic = &pool->elastic;
    if (pool->preallocate && pool->limit == GPUMEM_UNLIMITED)
        return !elastic->size && region_take(elastic, pool->device, GPUMEM_UNLIMITED)
                   ? arena_add(&pool->arena, elastic->address, elastic->size, BLOCK_FREE)
                   : NULL;
    const struct block *edge = pool->unmapped ? pool->unmapped->above : NULL;
    uint64_t lacking = size - (edge && edge->state == BLOCK_FREE ? edge->size : 0);
    if (lacking > left_below_limit(pool))
        return NULL;
    size = MIN(size, left_below_limit(pool));
    bool outgrown = size > pool->next_segment;
    while (size > pool->next_segment)
        pool->next_segment *= 2;
    struct block *block = take_segment(pool, lacking);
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
    if (!pool->collects || pool->extends || pool->elastic.size || !idle ||
        size > left_below_limit(pool) + idle)
        return false;
    arena_release_idle(&pool->arena, pool->device);
    return true;
}

static struct block *find_block(struct bfc_pool *pool, uint64_t size)
{
    if (pool->extends && !pool->device->query(pool->device, GPUMEM_RESERVED) && !start_extending(pool))
        return NULL;
    struct block *block = arena_fit(&pool->arena, size);
    // A partitioned pool keeps its untouched end for last, since collective operations share that.
    if (block && pool->preallocate && pool->partitioned && !block->above && block_next(block))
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
    if (pool->extends || !(doubled || large) ||
        !segment_restore(&pool->arena, pool->device, segment, GPUMEM_ALIGNMENT))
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
             "the limit, as a share of the capacity (default: 0.75; with no capacity, what it needs). With 0.75+ "
             "or 0.75-0.9 the pool starts at the first share and grows, as from JAX 0.12"},
            {"memory_limit", "the limit, as a SIZE, or SIZE-SIZE for a pool that grows so"},
            {"spatial_partitioning",
             "true (the default) keeps a preallocated pool's untouched end for last; TensorFlow does not"},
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
