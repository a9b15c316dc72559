// RMM's pool_memory_resource: best fit and exact splits, with a free list for each stream. A block goes to
// the list of the stream that frees it, and a stream that lacks one takes from the others before the pool
// grows.
#include "lib/containers.h"
#include "lib/text.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"

#define UNSET UINT64_MAX

struct rmm_pool {
    struct gpumem_device *device;
    uint64_t initial, maximum;
    // RMM visits them in the order of its events' addresses, which no trace shows.
    struct stream_arena *lists;
    // Finds the first list that may serve a size. Each list has a block here, with the list's place for its
    // address, and at least the size of the list's largest block for its room.
    struct arena index;
    struct block **entries;
};

static void *create(struct gpumem_device *device)
{
    struct rmm_pool *pool = HEAP_NEW(struct rmm_pool);
    *pool = (struct rmm_pool){.device = device, .initial = UNSET, .maximum = UNSET, .index.fit = FIT_FIRST};
    return pool;
}

static void destroy(void *self)
{
    struct rmm_pool *pool = self;
    stream_arenas_destroy(pool->lists);
    arena_destroy(&pool->index);
    arrfree(pool->entries);
    free(self);
}

static const char *set(void *self, const char *key, const char *value)
{
    struct rmm_pool *pool = self;
    uint64_t *size = text_equal(key, "initial_pool_size") ? &pool->initial : &pool->maximum;
    const char *wrong = setting_size(value, size);
    *size = round_down(*size, GPUMEM_ALIGNMENT);
    return wrong;
}

static struct arena *list_of(struct rmm_pool *pool, uint64_t stream)
{
    struct arena *list = arena_of_stream(&pool->lists, stream, FIT_BEST);
    if (arrlen(pool->entries) < hmlen(pool->lists)) {
        struct block *entry = arena_add(&pool->index, arrlenu(pool->entries), 0, BLOCK_FREE);
        arrput(pool->entries, entry);
    }
    return list;
}

// For a list that may have gained blocks. It is measured when a search next comes to it.
static void reopen(struct rmm_pool *pool, uint64_t stream)
{
    struct block *entry = pool->entries[hmgeti(pool->lists, stream)];
    if (entry->room != UINT64_MAX)
        block_set_room(entry, UINT64_MAX);
}

// Of the first list that has one.
static struct block *fit_in_any(struct rmm_pool *pool, uint64_t size)
{
    for (struct block *entry; (entry = arena_fit(&pool->index, size));) {
        struct arena *list = pool->lists[entry->address].value;
        const struct block *largest = arena_largest(list);
        block_set_room(entry, largest ? largest->size : 0);
        if (entry->room >= size)
            return arena_fit(list, size);
    }
    return NULL;
}

static bool start(void *self)
{
    struct rmm_pool *pool = self;
    uint64_t size = pool->initial == UNSET ? half_of_free(pool->device) : pool->initial;
    size = size == GPUMEM_UNLIMITED ? 0 : MIN(size, pool->maximum);
    if (!size)
        return true;
    bool taken = segment_take(list_of(pool, 0), pool->device, size);
    reopen(pool, 0);
    return taken;
}

static bool has_fewer(struct arena *list, struct arena *other)
{
    struct block *mine = arena_largest(list), *theirs = arena_largest(other);
    for (; mine && theirs; mine = block_previous(mine))
        theirs = block_previous(theirs);
    return theirs;
}

// Only the shorter list's blocks move, or two streams could pass a long one back and forth.
static void absorb(struct stream_arena *own, struct stream_arena *other)
{
    if (has_fewer(own->value, other->value)) {
        struct arena *longer = other->value;
        other->value = own->value;
        own->value = longer;
    }
    for (struct block *moved; (moved = arena_largest(other->value));)
        block_move(moved, own->value);
}

static struct block *find_free(struct rmm_pool *pool, uint64_t stream, uint64_t size)
{
    struct block *block = arena_fit(list_of(pool, stream), size);
    if (block || (block = fit_in_any(pool, size)))
        return block;
    // Neighbours on different lists merge only once they are on one.
    struct stream_arena *own = hmgetp(pool->lists, stream);
    for (struct block *entry; !block && (entry = arena_fit(&pool->index, 1));) {
        block_set_room(entry, 0);
        if (&pool->lists[entry->address] != own)
            absorb(own, &pool->lists[entry->address]);
        block = arena_fit(own->value, size);
    }
    reopen(pool, stream);
    return block;
}

static uint64_t left_below_maximum(struct rmm_pool *pool)
{
    return round_up(sub_saturating(pool->maximum, pool->device->query(pool->device, GPUMEM_RESERVED)),
                    GPUMEM_ALIGNMENT);
}

// Releases idle segments from the lowest up, until the request fits below the maximum. RMM 26.06 and older
// fail instead.
static void reclaim(struct rmm_pool *pool, struct arena *own, uint64_t size)
{
    while (size <= pool->maximum && left_below_maximum(pool) < size) {
        struct block *lowest = arena_next_idle(own, NULL);
        if (!lowest)
            return;
        for (struct block *idle = lowest; (idle = arena_next_idle(own, idle));)
            lowest = idle->address < lowest->address ? idle : lowest;
        segment_release(lowest, pool->device);
    }
}

static struct block *grow(struct rmm_pool *pool, struct arena *own, uint64_t size)
{
    uint64_t wanted = pool->device->query(pool->device, GPUMEM_RESERVED);
    if (pool->maximum != UNSET) {
        reclaim(pool, own, size);
        if (left_below_maximum(pool) < size)
            return NULL;
        wanted = left_below_maximum(pool) / 2;
    }
    for (;; wanted /= 2) {
        struct block *block = segment_take(own, pool->device, MAX(wanted, size));
        if (block || wanted <= size)
            return block;
    }
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct rmm_pool *pool = self;
    uint64_t size = round_up(request->size, GPUMEM_ALIGNMENT);
    struct block *block = find_free(pool, request->stream, size);
    if (!block)
        block = grow(pool, list_of(pool, request->stream), size);
    // Only another allocator's trace has frees that wait. RMM would have had them at once.
    if (!block) {
        pool->device->wait_for_frees(pool->device);
        block = find_free(pool, request->stream, size);
    }
    if (block)
        *grant = block_grant(block, 0, size);
    return block;
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    block_move(grant.handle, list_of(self, request->free_stream));
    block_free(self, request, grant);
    reopen(self, request->free_stream);
}

static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    struct rmm_pool *pool = self;
    bool restored = segment_restore(list_of(pool, segment->stream), pool->device, segment, GPUMEM_ALIGNMENT);
    reopen(pool, segment->stream);
    return restored;
}

const struct gpumem_strategy rmm_pool_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "rmm-pool",
    .summary = "RMM's PoolMemoryResource",
    .settings =
        (const struct gpumem_setting[]){
            {"initial_pool_size",
             "a SIZE, up to the maximum (default: half of the free memory; 0 with no capacity)"},
            {"maximum_pool_size", "a SIZE (default: none)"},
            {0},
        },
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .set = set,
    .start = start,
    .restore = restore,
};
