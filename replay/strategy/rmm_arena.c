// RMM's arena_memory_resource: one segment, cut into superblocks, and first fit at both levels. A large
// request gets a superblock of its own. A stream keeps the superblocks of its small ones until memory runs
// out.
#include "lib/containers.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"

#define SUPERBLOCK MIB // the least size of one, and the largest small request

struct rmm_arena {
    struct gpumem_device *device;
    uint64_t size; // 0 for the default
    struct region region;
    struct arena layout; // its used blocks are the superblocks, and its free ones the empty space
    struct {
        uint64_t key; // its address
        struct block *value;
    } * superblocks;
    // In these each superblock is a segment.
    struct arena shared;
    struct stream_arena *streams;
    struct block **kept; // the lowest block of each superblock that a stream has
};

static void *create(struct gpumem_device *device)
{
    struct rmm_arena *pool = HEAP_NEW(struct rmm_arena);
    *pool = (struct rmm_arena){.device = device, .layout.fit = FIT_FIRST, .shared.fit = FIT_FIRST};
    return pool;
}

static void destroy(void *self)
{
    struct rmm_arena *pool = self;
    arena_destroy(&pool->layout);
    arena_destroy(&pool->shared);
    stream_arenas_destroy(pool->streams);
    hmfree(pool->superblocks);
    arrfree(pool->kept);
    free(pool);
}

static const char *set(void *self, const char *key, const char *value)
{
    struct rmm_arena *pool = self;
    const char *wrong = setting_size(value, &pool->size);
    pool->size = round_down(pool->size, GPUMEM_ALIGNMENT);
    return wrong ? wrong : pool->size < SUPERBLOCK ? "it must be at least 1MiB" : NULL;
}

static struct block *add_region(struct rmm_arena *pool, uint64_t size)
{
    return region_take(&pool->region, pool->device, size)
               ? arena_add(&pool->layout, pool->region.address, pool->region.size, BLOCK_FREE)
               : NULL;
}

static bool start(void *self)
{
    struct rmm_arena *pool = self;
    return add_region(pool, pool->size ? pool->size : MAX(half_of_free(pool->device), SUPERBLOCK));
}

// Returns its one free block, in the shared arena.
static struct block *make_superblock(struct rmm_arena *pool, struct block *empty, uint64_t offset,
                                     uint64_t size)
{
    if (empty->size - offset < size + SUPERBLOCK)
        size = empty->size - offset;
    if (!region_back(&pool->region, pool->device, empty->address + offset + size))
        return NULL;
    struct block *superblock = block_mark(empty, offset, size, BLOCK_USED);
    hmput(pool->superblocks, superblock->address, superblock);
    return arena_add(&pool->shared, superblock->address, size, BLOCK_FREE);
}

static void dissolve_if_empty(struct rmm_arena *pool, struct block *block)
{
    if (block->arena != &pool->shared || block->state != BLOCK_FREE || !block_is_whole(block))
        return;
    struct block *superblock = hmget(pool->superblocks, block->address);
    (void)hmdel(pool->superblocks, block->address);
    block_remove(block);
    block_mark(superblock, 0, superblock->size, BLOCK_FREE);
}

static void move_superblock(struct block *lowest, struct arena *arena)
{
    for (struct block *block = lowest; block; block = block->above)
        block_move(block, arena);
}

static void keep_superblock(struct rmm_arena *pool, struct block *block, struct arena *stream)
{
    while (block->below)
        block = block->below;
    move_superblock(block, stream);
    arrput(pool->kept, block);
}

static struct block *find_shared(struct rmm_arena *pool, uint64_t size)
{
    struct block *block = arena_fit(&pool->shared, size), *empty = arena_fit(&pool->layout, size);
    if (!empty || (block && block->address < empty->address))
        return block;
    return make_superblock(pool, empty, 0, MAX(size, SUPERBLOCK));
}

static struct block *find_block(struct rmm_arena *pool, struct arena *stream, uint64_t size)
{
    if (size > SUPERBLOCK)
        return find_shared(pool, size);
    struct block *block = arena_fit(stream, size);
    if (!block && (block = find_shared(pool, size)))
        keep_superblock(pool, block, stream);
    return block;
}

static void defragment(struct rmm_arena *pool)
{
    pool->device->wait_for_frees(pool->device);
    FOR_EACH (lowest, pool->kept) {
        move_superblock(*lowest, &pool->shared);
        dissolve_if_empty(pool, *lowest);
    }
    ARRAY_CLEAR(pool->kept);
}

static bool allocate(void *self, const struct gpumem_request *request, struct gpumem_grant *grant)
{
    struct rmm_arena *pool = self;
    struct arena *stream = arena_of_stream(&pool->streams, request->stream, FIT_FIRST);
    uint64_t size = round_up(request->size, GPUMEM_ALIGNMENT);
    struct block *block = find_block(pool, stream, size);
    if (!block) {
        defragment(pool);
        block = find_block(pool, stream, size);
    }
    if (block)
        *grant = block_grant(block, 0, size);
    return block;
}

static void free_request(void *self, const struct gpumem_request *request, struct gpumem_grant grant)
{
    struct block *block = grant.handle;
    dissolve_if_empty(self, block_mark(block, 0, block->size, BLOCK_FREE));
}

// A checkpoint does not show superblocks. Each is taken to start at its lowest live block, and to end where
// the next can start.
static bool restore(void *self, struct gpumem_saved_segment *segment)
{
    struct rmm_arena *pool = self;
    struct block *empty = segment->mapped ? NULL : add_region(pool, segment->size), *rest = NULL;
    uint64_t shift = pool->region.address - segment->address;
    if (!empty)
        return false;
    for (size_t i = 0; i < segment->block_count; i++) {
        struct gpumem_saved_block *saved = &segment->blocks[i];
        uint64_t address = saved->address + shift, size = round_up(saved->size, GPUMEM_ALIGNMENT);
        if (!rest || address - rest->address >= rest->size) {
            uint64_t length = MAX(size, SUPERBLOCK);
            for (size_t next = i + 1;
                 next < segment->block_count && segment->blocks[next].address - saved->address < length;
                 next++)
                length = MAX(length, segment->blocks[next].address - saved->address +
                                         round_up(segment->blocks[next].size, GPUMEM_ALIGNMENT));
            if (!empty || address - empty->address >= empty->size)
                return false;
            rest = make_superblock(pool, empty, address - empty->address, length);
            empty = hmget(pool->superblocks, address)->above;
            if (size <= SUPERBLOCK)
                keep_superblock(pool, rest, arena_of_stream(&pool->streams, saved->stream, FIT_FIRST));
        }
        if (size > rest->address + rest->size - address)
            return false;
        saved->grant = block_grant(rest, address - rest->address, size);
        rest = ((struct block *)saved->grant.handle)->above;
    }
    return true;
}

const struct gpumem_strategy rmm_arena_strategy = {
    .version = GPUMEM_PLUGIN_VERSION,
    .name = "rmm-arena",
    .summary = "RMM's ArenaMemoryResource",
    .settings =
        (const struct gpumem_setting[]){
            {"arena_size", "a SIZE (default: half of the free memory; with no capacity, what it needs)"},
            {0},
        },
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_request,
    .set = set,
    .start = start,
    .restore = restore,
};
