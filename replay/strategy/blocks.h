// The machinery that pools share: segments cut into blocks, and free lists in logarithmic time.
#pragma once

#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
    enum block_state state;
    bool expandable;   // its segment is a reservation
    uint64_t freed_at; // the arena's clock when it last became free
};

RB_HEAD(block_tree, block);

// A set of blocks that can stand in for each other.
struct arena {
    struct block_tree free;     // by size, then address
    struct block_tree unmapped; // by address
    const uint64_t *clock;      // may be null
    struct block **slabs, *spare;
};

// Frees the records of all its blocks.
void arena_destroy(struct arena *arena);

// A new segment, as one block.
struct block *arena_add(struct arena *arena, uint64_t address, uint64_t size, enum block_state state);

// The smallest free block that is large enough, and the lowest of those.
struct block *arena_best_fit(struct arena *arena, uint64_t size);
struct block *arena_largest(struct arena *arena);
struct block *arena_lowest_unmapped(struct arena *arena);

// The neighbours in the block's list, free or unmapped.
struct block *block_next(struct block *block);
struct block *block_previous(struct block *block);

static inline bool block_is_whole(const struct block *block)
{
    return !block->below && !block->above;
}

// Forgets a segment that is one block.
void block_remove(struct block *block);

// Gives `size` bytes at `offset` in the block a new state, merges them with neighbours in that state unless
// they are in use, and returns the block that holds them.
struct block *block_mark(struct block *block, uint64_t offset, uint64_t size, enum block_state state);
