#include "replay/strategy/blocks.h"

#include "lib/containers.h"

enum {
    SLAB_BLOCKS = 32
};

// The blocks of one tree all have the same state.
static int compare(const struct block *a, const struct block *b)
{
    return a->state == BLOCK_FREE && a->size != b->size ? COMPARE(a->size, b->size)
                                                        : COMPARE(a->address, b->address);
}

RB_GENERATE_INTERNAL(block_tree, block, node, compare, __attribute__((unused)) static) // NOLINT

static struct block *new_block(struct arena *arena, struct block contents)
{
    if (!arena->spare) {
        struct block *slab = heap_zeroed(SLAB_BLOCKS, sizeof *slab);
        arrput(arena->slabs, slab);
        for (int i = 1; i < SLAB_BLOCKS; i++)
            slab[i - 1].above = &slab[i];
        arena->spare = slab;
    }
    struct block *block = arena->spare;
    arena->spare = block->above;
    *block = contents;
    return block;
}

static void drop_block(struct block *block)
{
    block->above = block->arena->spare;
    block->arena->spare = block;
}

static struct block_tree *tree_of(struct block *block)
{
    return block->state == BLOCK_FREE ? &block->arena->free : &block->arena->unmapped;
}

static void list(struct block *block)
{
    block->freed_at = block->arena->clock ? *block->arena->clock : 0;
    if (block->state != BLOCK_USED)
        RB_INSERT(block_tree, tree_of(block), block);
}

static void unlist(struct block *block)
{
    if (block->state != BLOCK_USED)
        RB_REMOVE(block_tree, tree_of(block), block);
}

void arena_destroy(struct arena *arena)
{
    FOR_EACH (slab, arena->slabs)
        free(*slab);
    arrfree(arena->slabs);
}

struct block *arena_add(struct arena *arena, uint64_t address, uint64_t size, enum block_state state)
{
    struct block *block = new_block(arena, (struct block){.address = address,
                                                          .size = size,
                                                          .arena = arena,
                                                          .state = state,
                                                          .expandable = state == BLOCK_UNMAPPED});
    list(block);
    return block;
}

struct block *arena_best_fit(struct arena *arena, uint64_t size)
{
    struct block wanted = {.size = size, .state = BLOCK_FREE};
    return RB_NFIND(block_tree, &arena->free, &wanted);
}

struct block *arena_largest(struct arena *arena)
{
    return RB_MAX(block_tree, &arena->free);
}

struct block *arena_lowest_unmapped(struct arena *arena)
{
    return RB_MIN(block_tree, &arena->unmapped);
}

struct block *block_next(struct block *block)
{
    return RB_NEXT(block_tree, tree_of(block), block);
}

struct block *block_previous(struct block *block)
{
    return RB_PREV(block_tree, tree_of(block), block);
}

void block_remove(struct block *block)
{
    unlist(block);
    drop_block(block);
}

// Cuts an unlisted block, and returns the upper part.
static struct block *split(struct block *block, uint64_t size)
{
    struct block *upper = new_block(block->arena, *block);
    upper->address += size;
    upper->size -= size;
    upper->below = block;
    if (upper->above)
        upper->above->below = upper;
    block->size = size;
    block->above = upper;
    return upper;
}

// Joins two unlisted blocks.
static struct block *join(struct block *lower, struct block *upper)
{
    lower->size += upper->size;
    lower->above = upper->above;
    if (lower->above)
        lower->above->below = lower;
    drop_block(upper);
    return lower;
}

struct block *block_mark(struct block *block, uint64_t offset, uint64_t size, enum block_state state)
{
    unlist(block);
    if (offset) {
        block = split(block, offset);
        list(block->below);
    }
    if (size < block->size)
        list(split(block, size));
    block->state = state;
    if (state == BLOCK_USED)
        return block;
    if (block->below && block->below->state == state) {
        unlist(block->below);
        block = join(block->below, block);
    }
    if (block->above && block->above->state == state) {
        unlist(block->above);
        block = join(block, block->above);
    }
    list(block);
    return block;
}
