#include "replay/strategy/pages.h"

#include "lib/size.h"

static uint64_t reservation_size(const struct arena *arena, struct gpumem_device *device)
{
    uint64_t span = device->query(device, GPUMEM_SPAN), size = span + span / 8;
    return round_up(arena->most_reserved ? MIN(size, arena->most_reserved) : size, arena->page);
}

struct block *arena_reserve(struct arena *arena, struct gpumem_device *device)
{
    uint64_t size = reservation_size(arena, device), address;
    return device->reserve(device, size, &address) ? arena_add(arena, address, size, BLOCK_UNMAPPED) : NULL;
}

static void drop_if_empty(struct block *gap, struct gpumem_device *device)
{
    if (block_is_whole(gap)) {
        device->unreserve(device, gap->address);
        block_remove(gap);
    }
}

struct block *block_map_pages(struct block *block, struct gpumem_device *device, uint64_t offset,
                              uint64_t size)
{
    uint64_t page = block->arena->page;
    size = MIN(round_up(size, page), block->size - offset);
    if (device->map(device, block->address + offset, size, page))
        return block_mark(block, offset, size, BLOCK_FREE);
    drop_if_empty(block, device);
    return NULL;
}

// The start of the lowest run of free and unmapped blocks that is long enough. A run is never longer than the
// most room of its unmapped blocks: one that may have grown has all the room there is, until it is measured
// here.
static struct block *find_room(struct arena *arena, uint64_t size)
{
    for (struct block *start; (start = arena_unmapped_with(arena, size));) {
        while (start->below && start->below->state != BLOCK_USED)
            start = start->below;
        uint64_t length = 0;
        struct block *end = start;
        for (; end && end->state != BLOCK_USED && length < size; end = end->above)
            length += end->size;
        if (length >= size)
            return start;
        for (struct block *block = start; block != end; block = block->above)
            if (block->state == BLOCK_UNMAPPED)
                block_set_room(block, length);
    }
    return NULL;
}

struct block *arena_grow(struct arena *arena, struct gpumem_device *device, uint64_t size)
{
    struct block *block = find_room(arena, size);
    if (!block && size <= MIN(device->query(device, GPUMEM_SPAN), reservation_size(arena, device)))
        block = arena_reserve(arena, device);
    if (block && block->state == BLOCK_UNMAPPED)
        block = block_map_pages(block, device, 0, size);
    while (block && block->size < size)
        block = block_map_pages(block->above, device, 0, size - block->size);
    return block;
}

void block_unmap_pages(struct block *block, struct gpumem_device *device)
{
    struct block_part pages = block_whole_pages(block);
    device->unmap(device, block->address + pages.offset, pages.size);
    drop_if_empty(block_mark(block, pages.offset, pages.size, BLOCK_UNMAPPED), device);
}
