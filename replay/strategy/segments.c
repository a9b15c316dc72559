#include "replay/strategy/segments.h"

#include "lib/containers.h"
#include "replay/strategy/pages.h"
#include "replay/strategy/strategy.h"

struct block *segment_take(struct arena *arena, struct gpumem_device *device, uint64_t size)
{
    uint64_t address;
    return device->allocate(device, size, &address) ? arena_add(arena, address, size, BLOCK_FREE) : NULL;
}

uint64_t segment_release(struct block *block, struct gpumem_device *device)
{
    uint64_t size = block->size;
    device->free(device, block->address);
    block_remove(block);
    return size;
}

void arena_release_idle(struct arena *arena, struct gpumem_device *device)
{
    for (struct block *block; (block = arena_releasable(arena));) {
        if (block->expandable)
            block_unmap_pages(block, device);
        else
            segment_release(block, device);
    }
}

bool segment_restore(struct arena *arena, struct gpumem_device *device, struct gpumem_saved_segment *segment,
                     uint64_t step)
{
    struct block *block = segment->mapped ? NULL : segment_take(arena, device, segment->size);
    // From the top down, so that `block` is always what lies below the last.
    for (size_t i = segment->block_count; block && i--;) {
        struct gpumem_saved_block *saved = &segment->blocks[i];
        uint64_t offset = saved->address - segment->address;
        if (block->state != BLOCK_FREE || offset >= block->size || saved->size > block->size - offset)
            return false;
        uint64_t size = MAX(round_up(saved->size, step), saved->extent);
        saved->grant = block_grant(block, offset, MIN(size, block->size - offset));
    }
    return block;
}

struct arena *arena_of_stream(struct stream_arena **arenas, uint64_t stream, enum fit fit)
{
    struct arena *arena = hmget(*arenas, stream);
    if (!arena) {
        arena = HEAP_NEW(struct arena);
        arena->fit = fit;
        hmput(*arenas, stream, arena);
    }
    return arena;
}

void stream_arenas_destroy(struct stream_arena *arenas)
{
    for (ptrdiff_t i = 0; i < hmlen(arenas); i++) {
        arena_destroy(arenas[i].value);
        free(arenas[i].value);
    }
    hmfree(arenas);
}

bool region_take(struct region *region, struct gpumem_device *device, uint64_t size)
{
    bool elastic = size == GPUMEM_UNLIMITED;
    size = elastic ? device->query(device, GPUMEM_SPAN) : size;
    if (!(elastic ? device->reserve : device->allocate)(device, size, &region->address))
        return false;
    region->size = size;
    region->backed = elastic ? 0 : size;
    return true;
}

bool region_back(struct region *region, struct gpumem_device *device, uint64_t end)
{
    uint64_t more = round_up(sub_saturating(end, region->address + region->backed), GPUMEM_PAGE);
    if (more &&
        !(within_limit(device, more) && device->map(device, region->address + region->backed, more, more)))
        return false;
    region->backed += more;
    return true;
}
