#include "replay/strategy/pages.h"

static uint64_t memory_of(const struct device *device)
{
    return MIN(device->capacity, device->backend->size);
}

struct block *arena_reserve(struct arena *arena, struct device *device, uint64_t page)
{
    uint64_t size = round_up(memory_of(device) + memory_of(device) / 8, page), address;
    return device_reserve(device, size, &address) ? arena_add(arena, address, size, BLOCK_UNMAPPED) : NULL;
}

static void drop_if_empty(struct block *gap, struct device *device)
{
    if (block_is_whole(gap)) {
        device_unreserve(device, gap->address);
        block_remove(gap);
    }
}

struct block *block_map_pages(struct block *block, struct device *device, uint64_t page, uint64_t offset,
                              uint64_t size)
{
    size = MIN(round_up(size, page), block->size - offset);
    if (device_map(device, block->address + offset, size, page))
        return block_mark(block, offset, size, BLOCK_FREE);
    drop_if_empty(block, device);
    return NULL;
}

// The start of the lowest run of free and unmapped blocks that is long enough.
static struct block *find_room(struct arena *arena, uint64_t size)
{
    for (struct block *gap = arena_lowest_unmapped(arena); gap; gap = block_next(gap)) {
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

struct block *arena_grow(struct arena *arena, struct device *device, uint64_t page, uint64_t size)
{
    struct block *block = find_room(arena, size);
    if (!block && size <= memory_of(device))
        block = arena_reserve(arena, device, page);
    if (block && block->state == BLOCK_UNMAPPED)
        block = block_map_pages(block, device, page, 0, size);
    while (block && block->size < size)
        block = block_map_pages(block->above, device, page, 0, size - block->size);
    return block;
}

// Pages count from the start of their reservation, which lies on no particular boundary.
void block_unmap_pages(struct block *block, struct device *device, uint64_t page)
{
    uint64_t base = device_reservation_start(device, block->address);
    uint64_t start = base + round_up(block->address - base, page);
    uint64_t end = base + round_down(block->address + block->size - base, page);
    if (start >= end)
        return;
    device_unmap(device, start, end - start);
    drop_if_empty(block_mark(block, start - block->address, end - start, BLOCK_UNMAPPED), device);
}
