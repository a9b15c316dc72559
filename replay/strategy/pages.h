// Arenas that reserve more addresses than the GPU has memory, and map pages as they need them.
#pragma once

#include "replay/strategy/blocks.h"

// A new reservation, as one unmapped block. Null, here and below, is out of memory.
struct block *arena_reserve(struct arena *arena, struct gpumem_device *device);

// Maps the pages that hold `size` bytes at `offset` in an unmapped block, and returns the free block around
// them.
struct block *block_map_pages(struct block *block, struct gpumem_device *device, uint64_t offset,
                              uint64_t size);

// Maps what is lacking for a free block of this size, at the lowest place that has room.
struct block *arena_grow(struct arena *arena, struct gpumem_device *device, uint64_t size);

// Unmaps the whole pages in a free block, and gives up a reservation that is left with none.
void block_unmap_pages(struct block *block, struct gpumem_device *device);
