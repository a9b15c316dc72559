#include "trace/follow/block_map.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

// Blocks that have only a handle are laid end to end from here, above every real address.
#define MADE_UP_ADDRESSES (UINT64_C(1) << 48)

static uint64_t end_of(const struct span *span)
{
    return span->address + span->size;
}

// The first span that ends after the address.
static size_t search(const struct block_map *map, uint64_t address)
{
    size_t low = 0, high = arrlenu(map->spans);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&map->spans[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct block_map *map, size_t at, struct span span)
{
    if (span.size)
        arrins(map->spans, at, span);
    map->spanned += span.size;
}

static struct span take_out(struct block_map *map, size_t at)
{
    struct span span = map->spans[at];
    arrdel(map->spans, at);
    map->spanned -= span.size;
    return span;
}

static void carve(struct block_map *map, uint64_t start, uint64_t end)
{
    size_t at;
    while ((at = search(map, start)) < arrlenu(map->spans) && map->spans[at].address < end) {
        struct span span = take_out(map, at);
        insert(map, at, (struct span){end, sub_saturating(end_of(&span), end), span.site, span.paged});
        span.size = sub_saturating(start, span.address);
        insert(map, at, span);
    }
}

static void join_if_one_run(struct block_map *map, size_t at)
{
    if (!at || at >= arrlenu(map->spans))
        return;
    struct span *below = &map->spans[at - 1], *above = below + 1;
    if (below->paged && above->paged && end_of(below) == above->address &&
        below->site->stream == above->site->stream) {
        below->size += above->size;
        arrdel(map->spans, at);
    }
}

static void follow_segment(struct block_map *map, const struct event *event)
{
    struct span span = {event->address, event->size, event->site, event->type == EVENT_SEGMENT_MAP};
    if (end_of(&span) < span.address)
        return;
    carve(map, span.address, end_of(&span));
    if (event_segment_change(event) < 0)
        return;
    size_t at = search(map, span.address);
    insert(map, at, span);
    join_if_one_run(map, at + 1);
    join_if_one_run(map, at);
}

static struct placed place(struct block_map *map, const struct allocation *allocation)
{
    struct placed block = {allocation->address, allocation->size, allocation->site};
    if (block.site->kind == KIND_ARRAY || block.site->kind == KIND_PHYSICAL) {
        block.address = MADE_UP_ADDRESSES + map->handles;
        map->handles += block.size;
    }
    size_t at = search(map, block.address);
    block.alone = at == arrlenu(map->spans) || map->spans[at].address > block.address;
    return block;
}

const struct placed *block_map_follow(struct block_map *map, const struct catalog *catalog,
                                      const struct event *event)
{
    // The driver's stream-ordered pool tells its size, but not where its memory is.
    if (event_segment_change(event) && !site_framework(catalog, event->site)->is_driver)
        follow_segment(map, event);
    if (!event->allocation || !site_requests(catalog, event->allocation->site))
        return NULL;
    while (arrlenu(map->slots) <= event->allocation->slot)
        arrput(map->slots, (struct placed){0});
    struct placed *block = &map->slots[event->allocation->slot];
    if (event->type == EVENT_ALLOCATE) {
        *block = place(map, event->allocation);
        map->spanned += block->alone ? block->size : 0;
        map->live++;
    } else if (event->type == EVENT_FREE) {
        block->freed = true;
    } else {
        block->site = NULL;
        map->spanned -= block->alone ? block->size : 0;
        map->live--;
    }
    return block;
}

void block_map_free(struct block_map *map)
{
    arrfree(map->spans);
    arrfree(map->slots);
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct placed *)a)->address, ((const struct placed *)b)->address);
}

struct placed *block_map_blocks(const struct block_map *map)
{
    struct placed *blocks = NULL;
    FOR_EACH (block, map->slots)
        if (block->site && block->size)
            arrput(blocks, *block);
    ARRAY_SORT(blocks, by_address);
    return blocks;
}

const struct placed *span_blocks(const struct span *span, const struct placed *blocks, size_t *next,
                                 size_t *count)
{
    while (*next < arrlenu(blocks) && blocks[*next].address < span->address)
        ++*next;
    size_t first = *next;
    while (*next < arrlenu(blocks) && blocks[*next].address < end_of(span))
        ++*next;
    *count = *next - first;
    return *count ? &blocks[first] : NULL;
}
