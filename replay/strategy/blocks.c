// The tree calls this for each node that it moves.
#define RB_AUGMENT(block) refresh(block)

#include "replay/strategy/blocks.h"

#include "lib/containers.h"
#include "lib/size.h"

enum {
    FEW_BLOCKS = 4,
    SLAB_BLOCKS = 32,
    // The room of a block in a best-fit list.
    ROOM_IDLE_PAGES = 1,
    ROOM_IDLE_SEGMENT = 2,
};

// The blocks of one tree all have the same state.
static inline int compare(const struct block *a, const struct block *b)
{
    enum fit fit = a->state == BLOCK_FREE ? a->arena->fit : FIT_FIRST;
    if (fit != FIT_FIRST && a->size != b->size)
        return a->size < b->size ? -1 : 1;
    if (fit == FIT_OLDEST && a->freed_at != b->freed_at)
        return COMPARE(a->freed_at, b->freed_at);
    return COMPARE(a->address, b->address);
}

static uint64_t most_room(const struct block *subtree)
{
    return subtree ? subtree->most_room : 0;
}

// True where it changed.
static bool refresh(struct block *block)
{
    uint64_t before = block->most_room;
    block->most_room =
        MAX(block->room, MAX(most_room(RB_LEFT(block, node)), most_room(RB_RIGHT(block, node))));
    return block->most_room != before;
}

RB_GENERATE_INTERNAL(block_tree, block, node, compare, __attribute__((unused)) static) // NOLINT

static struct block *new_block(struct arena *arena, struct block contents)
{
    if (!arena->spare) {
        // Most of a job's streams may have only a block or two.
        int count = arrlen(arena->slabs) < FEW_BLOCKS ? FEW_BLOCKS : SLAB_BLOCKS;
        struct block *slab = heap_zeroed((size_t)count, sizeof *slab);
        arrput(arena->slabs, slab);
        for (int i = 1; i < count; i++)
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

void block_set_room(struct block *block, uint64_t room)
{
    block->room = room;
    while (block && refresh(block))
        block = RB_PARENT(block, node);
}

// Pages count from the start of their reservation, which lies on no particular boundary.
struct block_part block_whole_pages(const struct block *block)
{
    uint64_t page = block->arena->page, from = block->address - block->base;
    if (block->size < page)
        return (struct block_part){0};
    uint64_t start = round_up(from, page);
    return (struct block_part){start - from, round_down(from + block->size, page) - start};
}

// Blocks enter and leave a tree with no room, since the tree refreshes only some of their ancestors.
static void insert(struct block *block)
{
    block->room = block->most_room = 0;
    RB_INSERT(block_tree, tree_of(block), block);
    if (block->state == BLOCK_UNMAPPED)
        block_set_room(block, UINT64_MAX);
    else if (block->arena->fit == FIT_FIRST)
        block_set_room(block, block->size);
    else if (block->expandable ? block_whole_pages(block).size : block_is_whole(block))
        block_set_room(block, block->expandable ? ROOM_IDLE_PAGES : ROOM_IDLE_SEGMENT);
}

// The tree of all the arena's free blocks, the latest included.
static struct block_tree *all_free(struct arena *arena)
{
    if (arena->latest)
        insert(arena->latest);
    arena->latest = NULL;
    return &arena->free;
}

static void list(struct block *block)
{
    struct arena *arena = block->arena;
    block->freed_at = arena->clock ? *arena->clock : 0;
    if (block->state == BLOCK_FREE && arena->fit != FIT_FIRST) {
        all_free(arena);
        arena->latest = block;
        if (arena->queue && !arena->queued)
            arrput(arena->queue->arenas, arena);
        arena->queued = true;
    } else if (block->state != BLOCK_USED) {
        insert(block);
    }
}

static void unlist(struct block *block)
{
    if (block == block->arena->latest) {
        block->arena->latest = NULL;
    } else if (block->state != BLOCK_USED) {
        if (block->room)
            block_set_room(block, 0);
        RB_REMOVE(block_tree, tree_of(block), block);
    }
}

static struct block *earlier(struct block *one, struct block *other)
{
    return one && (!other || compare(one, other) < 0) ? one : other;
}

static struct block *first_with_room(struct block *block, uint64_t room)
{
    if (most_room(block) < room)
        return NULL;
    while (most_room(RB_LEFT(block, node)) >= room || block->room < room)
        block = most_room(RB_LEFT(block, node)) >= room ? RB_LEFT(block, node) : RB_RIGHT(block, node);
    return block;
}

void arena_destroy(struct arena *arena)
{
    FOR_EACH (slab, arena->slabs)
        free(*slab);
    arrfree(arena->slabs);
}

struct arena **arena_queue_settle(struct arena_queue *queue)
{
    for (size_t i = arrlenu(queue->arenas); i--;) {
        queue->arenas[i]->queued = arena_releasable(queue->arenas[i]);
        if (!queue->arenas[i]->queued)
            arrdelswap(queue->arenas, i);
    }
    return queue->arenas;
}

struct block *arena_add(struct arena *arena, uint64_t address, uint64_t size, enum block_state state)
{
    struct block *block = new_block(arena, (struct block){.address = address,
                                                          .size = size,
                                                          .base = address,
                                                          .arena = arena,
                                                          .state = state,
                                                          .expandable = state == BLOCK_UNMAPPED});
    list(block);
    return block;
}

struct block *arena_fit(struct arena *arena, uint64_t size)
{
    if (arena->fit == FIT_FIRST)
        return first_with_room(RB_ROOT(&arena->free), size);
    struct block *best = NULL;
    for (struct block *block = RB_ROOT(&arena->free); block;) {
        bool fits = block->size >= size;
        best = fits ? block : best;
        block = fits ? RB_LEFT(block, node) : RB_RIGHT(block, node);
    }
    return arena->latest && arena->latest->size >= size ? earlier(arena->latest, best) : best;
}

struct block *arena_largest(struct arena *arena)
{
    return RB_MAX(block_tree, all_free(arena));
}

struct block *arena_next_idle(struct arena *arena, struct block *after)
{
    struct block_tree *tree = all_free(arena);
    struct block *found = first_with_room(after ? RB_RIGHT(after, node) : RB_ROOT(tree), ROOM_IDLE_SEGMENT);
    for (struct block *parent; !found && after && (parent = RB_PARENT(after, node)); after = parent)
        if (after == RB_LEFT(parent, node))
            found = parent->room == ROOM_IDLE_SEGMENT
                        ? parent
                        : first_with_room(RB_RIGHT(parent, node), ROOM_IDLE_SEGMENT);
    return found;
}

struct block *arena_releasable(struct arena *arena)
{
    return first_with_room(RB_ROOT(all_free(arena)), ROOM_IDLE_PAGES);
}

struct block *arena_unmapped_with(struct arena *arena, uint64_t room)
{
    return first_with_room(RB_ROOT(&arena->unmapped), room);
}

struct block *block_next(struct block *block)
{
    struct block *latest = block->state == BLOCK_FREE ? block->arena->latest : NULL;
    if (block == latest)
        return RB_NFIND(block_tree, tree_of(block), block);
    struct block *next = RB_NEXT(block_tree, tree_of(block), block);
    return latest && compare(latest, block) > 0 ? earlier(latest, next) : next;
}

struct block *block_previous(struct block *block)
{
    all_free(block->arena);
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

static bool merges(const struct block *block, const struct block *neighbour)
{
    return neighbour && neighbour->state == block->state && neighbour->arena == block->arena;
}

static void widen_gap(struct block *neighbour)
{
    if (neighbour && neighbour->state == BLOCK_UNMAPPED)
        block_set_room(neighbour, UINT64_MAX);
}

static struct block *merge_and_list(struct block *block)
{
    if (block->state == BLOCK_USED)
        return block;
    if (merges(block, block->below)) {
        unlist(block->below);
        block = join(block->below, block);
    }
    if (merges(block, block->above)) {
        unlist(block->above);
        block = join(block, block->above);
    }
    list(block);
    widen_gap(block->below);
    widen_gap(block->above);
    return block;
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
    return merge_and_list(block);
}

struct block *block_move(struct block *block, struct arena *arena)
{
    unlist(block);
    block->arena = arena;
    return merge_and_list(block);
}

struct gpumem_grant block_grant(struct block *block, uint64_t offset, uint64_t size)
{
    block = block_mark(block, offset, size, BLOCK_USED);
    return (struct gpumem_grant){block->address, block};
}

void block_free(void *pool, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct block *block = grant.handle;
    block_mark(block, 0, block->size, BLOCK_FREE);
}
