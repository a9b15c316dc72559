// What is particular to expandable segments. Their pages are in pages.c.
#include "replay/strategy/pytorch/pool.h"

// A free block counts together with the unmapped space that it could grow into.
static uint64_t reach(const struct block *block)
{
    return block->size + (block->above && block->above->state == BLOCK_UNMAPPED ? block->above->size : 0);
}

struct block *expandable_choose(bool expands, struct block *best_fit)
{
    struct block *block = best_fit;
    while (block && block->expandable) {
        struct block *next = block_next(block);
        if (expands && (!next || reach(next) >= reach(block)))
            break;
        block = next;
    }
    return block;
}

struct block *expandable_grow(struct pytorch_pool *pool, struct cache *cache, uint64_t size)
{
    const struct pytorch_settings *settings = &pool->settings;
    uint64_t capacity = settings->reserve_share > 0 ? pool->device->query(pool->device, GPUMEM_CAPACITY) : 0;
    cache->arena.most_reserved =
        settings->reserve_bytes + (uint64_t)(settings->reserve_share * (double)capacity);
    return arena_grow(&cache->arena, pool->device, size);
}

struct block *expandable_restore(struct pytorch_pool *pool, struct cache *cache,
                                 const struct gpumem_saved_segment *segment)
{
    uint64_t page = cache->arena.page;
    uint64_t offset = segment->address - cache->restored_address;
    struct block *gap = cache->restored_end;
    if (!gap || offset % page || offset >= gap->size) {
        gap = arena_reserve(&cache->arena, pool->device);
        offset = 0;
    }
    if (!gap || !segment->size || segment->size % page || segment->size > gap->size - offset)
        return NULL;
    struct block *block = block_map_pages(gap, pool->device, offset, segment->size);
    cache->restored_end = block ? block->above : NULL;
    cache->restored_address = segment->address + segment->size;
    return block;
}
