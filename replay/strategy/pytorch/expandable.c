// Expandable segments: each cache reserves more addresses than the GPU has memory, and maps pages as it needs
// them.
#include "replay/strategy/pytorch/pool.h"

// A free block counts together with the unmapped space that it could grow into.
static uint64_t reach(const struct block *block)
{
    return block->size + (block->above && block->above->state == BLOCK_UNMAPPED ? block->above->size : 0);
}

struct block *expandable_choose(const struct pytorch_pool *pool, struct block *best_fit)
{
    struct block *block = best_fit;
    while (block && block->expandable) {
        struct block *next = block_next(block);
        if (pool->settings.expandable && (!next || reach(next) >= reach(block)))
            break;
        block = next;
    }
    return block;
}

static struct block *reserve(struct pytorch_pool *pool, struct cache *cache)
{
    uint64_t memory = MIN(pool->device->capacity, pool->device->backend->size), address;
    uint64_t size = round_up(memory + memory / 8, cache_page(pool, cache));
    return device_reserve(pool->device, size, &address)
               ? arena_add(&cache->arena, address, size, BLOCK_UNMAPPED)
               : NULL;
}

static void drop_if_empty(struct pytorch_pool *pool, struct block *gap)
{
    if (block_is_whole(gap)) {
        device_unreserve(pool->device, gap->address);
        block_remove(gap);
    }
}

// Maps the pages that hold `size` bytes at `offset` in an unmapped block.
static struct block *map(struct pytorch_pool *pool, struct cache *cache, struct block *block, uint64_t offset,
                         uint64_t size)
{
    uint64_t page = cache_page(pool, cache);
    size = MIN(round_up(size, page), block->size - offset);
    return device_map(pool->device, block->address + offset, size, page)
               ? block_mark(block, offset, size, BLOCK_FREE)
               : NULL;
}

// The start of the lowest run of free and unmapped blocks that is long enough.
static struct block *find_room(struct cache *cache, uint64_t size)
{
    for (struct block *gap = arena_lowest_unmapped(&cache->arena); gap; gap = block_next(gap)) {
        struct block *start = gap->below && gap->below->state == BLOCK_FREE ? gap->below : gap;
        uint64_t length = 0;
        for (const struct block *block = start; block && block->state != BLOCK_USED && length < size;
             block = block->above)
            length += block->size;
        if (length >= size)
            return start;
    }
    return NULL;
}

struct block *expandable_grow(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    struct block *block = find_room(cache, size);
    if (!block && size <= MIN(pool->device->capacity, pool->device->backend->size))
        block = reserve(pool, cache);
    if (block && block->state == BLOCK_UNMAPPED) {
        struct block *gap = block;
        block = map(pool, cache, gap, 0, size);
        if (!block)
            drop_if_empty(pool, gap);
    }
    while (block && block->size < size)
        block = map(pool, cache, block->above, 0, size - block->size);
    return block;
}

// Pages count from the start of their reservation, which lies on no particular boundary.
void expandable_shrink(struct pytorch_pool *pool, struct cache *cache, struct block *block)
{
    uint64_t page = cache_page(pool, cache);
    uint64_t base = device_reservation_start(pool->device, block->address);
    uint64_t start = base + round_up(block->address - base, page);
    uint64_t end = base + round_down(block->address + block->size - base, page);
    if (start >= end)
        return;
    device_unmap(pool->device, start, end - start);
    drop_if_empty(pool, block_mark(block, start - block->address, end - start, BLOCK_UNMAPPED));
}

struct block *expandable_restore(struct pytorch_pool *pool, struct cache *cache,
                                 const struct saved_segment *segment)
{
    uint64_t page = cache_page(pool, cache);
    uint64_t offset = segment->address - cache->restored_address;
    struct block *gap = cache->restored_end;
    if (!gap || offset % page || offset >= gap->size) {
        gap = reserve(pool, cache);
        offset = 0;
    }
    if (!gap || !segment->size || segment->size % page || segment->size > gap->size - offset)
        return NULL;
    struct block *block = map(pool, cache, gap, offset, segment->size);
    cache->restored_end = block ? block->above : NULL;
    cache->restored_address = segment->address + segment->size;
    return block;
}
