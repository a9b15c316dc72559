// Arenas that take whole segments from the device. Null and false are out of memory.
#pragma once

#include "replay/strategy/blocks.h"

// A new segment, as one free block.
struct block *segment_take(struct arena *arena, struct gpumem_device *device, uint64_t size);

// Gives back a segment that is one free block, and returns its size.
uint64_t segment_release(struct block *block, struct gpumem_device *device);

// Gives back all such segments, and the whole pages in the free blocks of reservations.
void arena_release_idle(struct arena *arena, struct gpumem_device *device);

// Takes a segment, and hands out its saved blocks with their sizes rounded up to `step`.
bool segment_restore(struct arena *arena, struct gpumem_device *device, struct gpumem_saved_segment *segment,
                     uint64_t step);

// For pools that keep an arena for each stream: a hash map, in the order of first use.
struct stream_arena {
    uint64_t key; // the stream
    struct arena *value;
};

struct arena *arena_of_stream(struct stream_arena **arenas, uint64_t stream, enum fit fit);
void stream_arenas_destroy(struct stream_arena *arenas);

// For pools that are one block of a size which they choose by that of the GPU. Where the GPU has no size, the
// block is a reservation with memory only up to its highest use: so it reserves the least size that would
// have done.
struct region {
    uint64_t address, size, backed;
};

// `size` is GPUMEM_UNLIMITED for a reservation.
bool region_take(struct region *region, struct gpumem_device *device, uint64_t size);
// Puts memory behind all addresses below `end`.
bool region_back(struct region *region, struct gpumem_device *device, uint64_t end);
