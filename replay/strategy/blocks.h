// The machinery that pools share: segments cut into blocks, and free lists in logarithmic time.
#pragma once

#include <bsd/sys/tree.h>

#include "replay/include/gpumem/plugin.h"

enum block_state {
    BLOCK_USED,
    BLOCK_FREE,
    BLOCK_UNMAPPED, // address space with no memory behind it
};

struct block {
    uint64_t address, size;
    struct block *below, *above; // its neighbours in its segment
    struct arena *arena;
    RB_ENTRY(block) node;
    // What a search in the order of its list goes by, and the most of that in its subtree. In a first-fit
    // list it is the size. In a best-fit list it says what the device could have back. For an unmapped
    // block, see pages.c.
    uint64_t room, most_room;
    uint64_t base;     // where its segment starts
    uint64_t freed_at; // the arena's clock when it last became free
    enum block_state state;
    bool expandable; // its segment is a reservation
};

RB_HEAD(block_tree, block);

enum fit {
    FIT_BEST,   // the lowest of the smallest
    FIT_OLDEST, // of the smallest, the one that has been free longest
    FIT_FIRST,  // the lowest
};

// The arenas that may have something to release, so that a pool with many need not ask them all.
struct arena_queue {
    struct arena **arenas;
};

// A set of blocks that can stand in for each other. Arenas that trade blocks must be destroyed together.
struct arena {
    struct block_tree free; // in the order of its fit
    // The latest free block waits outside that tree, since the next request or free often takes it again.
    struct block *latest;
    struct block_tree unmapped; // by address
    enum fit fit;
    uint64_t page;          // of its reservations
    uint64_t most_reserved; // by each of them; 0 for what the device can hold, and some more
    const uint64_t *clock;  // may be null
    struct block **slabs, *spare;
    struct arena_queue *queue; // may be null; it joins that whenever it gains a free block
    bool queued;
};

// Frees the records of all its blocks.
void arena_destroy(struct arena *arena);

// Leaves just those that do, and returns them as a growing array.
struct arena **arena_queue_settle(struct arena_queue *queue);

// A new segment, as one block.
struct block *arena_add(struct arena *arena, uint64_t address, uint64_t size, enum block_state state);

// Of the free blocks that are large enough, the one that fits.
struct block *arena_fit(struct arena *arena, uint64_t size);
// These three are not for first fit.
struct block *arena_largest(struct arena *arena);
// Walks the segments that are one free block and no reservation: null gives the first.
struct block *arena_next_idle(struct arena *arena, struct block *after);
// Such a segment, or a free block that has whole pages of a reservation.
struct block *arena_releasable(struct arena *arena);
// The lowest unmapped block with this much room.
struct block *arena_unmapped_with(struct arena *arena, uint64_t room);

// The neighbours in the block's list, free or unmapped.
struct block *block_next(struct block *block);
struct block *block_previous(struct block *block);

static inline bool block_is_whole(const struct block *block)
{
    return !block->below && !block->above;
}

struct block_part {
    uint64_t offset, size;
};

// For a block of a reservation.
struct block_part block_whole_pages(const struct block *block);

void block_set_room(struct block *block, uint64_t room);

// Forgets a segment that is one block.
void block_remove(struct block *block);

// Gives `size` bytes at `offset` in the block a new state, merges them with neighbours of that state and
// arena unless they are in use, and returns the block that holds them.
struct block *block_mark(struct block *block, uint64_t offset, uint64_t size, enum block_state state);

// Hands the block to another arena, where it merges likewise.
struct block *block_move(struct block *block, struct arena *arena);

// Hands out `size` bytes at `offset` in a free block.
struct gpumem_grant block_grant(struct block *block, uint64_t offset, uint64_t size);

// A strategy's `free`, for such a grant.
void block_free(void *pool, const struct gpumem_request *request, struct gpumem_grant grant);
