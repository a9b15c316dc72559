#include "trace/follow/block_map.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

// Blocks that have only a handle are laid end to end from here, above every real address.
#define MADE_UP_ADDRESSES (UINT64_C(1) << 48)

struct span_node {
    RB_ENTRY(span_node) node;
    struct span span;
};

static uint64_t end_of(const struct span *span)
{
    return span->address + span->size;
}

static int by_end(const struct span_node *a, const struct span_node *b)
{
    return COMPARE(end_of(&a->span), end_of(&b->span));
}

RB_GENERATE_INTERNAL(span_tree, span_node, node, by_end, __attribute__((unused)) static) // NOLINT

// The first span that ends after the address.
static struct span_node *search(struct block_map *map, uint64_t address)
{
    struct span_node wanted = {.span = {address, 1}};
    return address == UINT64_MAX ? NULL : RB_NFIND(span_tree, &map->spans, &wanted);
}

static void insert(struct block_map *map, struct span span)
{
    if (!span.size)
        return;
    map->recent = HEAP_NEW(struct span_node);
    map->recent->span = span;
    RB_INSERT(span_tree, &map->spans, map->recent);
    map->span_count++;
    map->spanned += span.size;
}

static struct span take_out(struct block_map *map, struct span_node *node)
{
    struct span span = node->span;
    RB_REMOVE(span_tree, &map->spans, node);
    free(node);
    map->recent = NULL;
    map->span_count--;
    map->spanned -= span.size;
    return span;
}

static void carve(struct block_map *map, uint64_t start, uint64_t end)
{
    for (struct span_node *node; (node = search(map, start)) && node->span.address < end;) {
        struct span span = take_out(map, node);
        insert(map, (struct span){end, sub_saturating(end_of(&span), end), span.site, span.paged});
        span.size = sub_saturating(start, span.address);
        insert(map, span);
    }
}

static bool is_one_run(const struct span *below, const struct span *above)
{
    return below->paged && above->paged && end_of(below) == above->address &&
           below->site->stream == above->site->stream;
}

// Takes the pages on either side out of the map, and into the span.
static struct span join_neighbours(struct block_map *map, struct span span)
{
    struct span_node *above = search(map, span.address);
    if (above && is_one_run(&span, &above->span))
        span.size += take_out(map, above).size;
    struct span_node *below = search(map, span.address - 1);
    if (below && is_one_run(&below->span, &span)) {
        uint64_t size = span.size;
        span = take_out(map, below);
        span.size += size;
    }
    return span;
}

static void follow_segment(struct block_map *map, const struct event *event)
{
    struct span span = {event->address, event->size, event->site, event->type == EVENT_SEGMENT_MAP};
    if (end_of(&span) < span.address)
        return;
    carve(map, span.address, end_of(&span));
    if (event_segment_change(event) < 0)
        return;
    insert(map, span.paged ? join_neighbours(map, span) : span);
}

static struct placed place(struct block_map *map, const struct allocation *allocation)
{
    struct placed block = {allocation->address, allocation->size, allocation->site,
                           .slot = (uint32_t)allocation->slot};
    if (block.site->kind == KIND_ARRAY || block.site->kind == KIND_PHYSICAL) {
        block.address = MADE_UP_ADDRESSES + map->handles;
        map->handles += block.size;
    }
    if (!map->recent || block.address - map->recent->span.address >= map->recent->span.size)
        map->recent = search(map, block.address);
    block.alone = !map->recent || map->recent->span.address > block.address;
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
    for (struct span_node *node; (node = RB_ROOT(&map->spans));)
        take_out(map, node); // NOLINT(clang-analyzer-unix.Malloc): the root changes before it is freed
    arrfree(map->slots);
    arrfree(map->sorted);
}

struct span *block_map_spans(const struct block_map *map)
{
    struct span *spans = NULL;
    struct span_node *node;
    RB_FOREACH (node, span_tree, (struct span_tree *)&map->spans)
        arrput(spans, node->span);
    return spans;
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct placed *)a)->address, ((const struct placed *)b)->address);
}

const struct placed *block_map_blocks(struct block_map *map)
{
    size_t kept = 0;
    FOR_EACH (block, map->sorted)
        if (map->slots[block->slot].site && map->slots[block->slot].sorted)
            map->sorted[kept++] = map->slots[block->slot];
    struct placed *born = NULL;
    FOR_EACH (block, map->slots) {
        if (block->site && block->size && !block->sorted) {
            block->sorted = true;
            arrput(born, *block);
        }
    }
    ARRAY_SORT(born, by_address);
    size_t left = arrlenu(born);
    arrsetlen(map->sorted, kept + left);
    for (size_t to = kept + left; left;)
        map->sorted[--to] = kept && by_address(&map->sorted[kept - 1], &born[left - 1]) > 0
                                ? map->sorted[--kept]
                                : born[--left];
    arrfree(born);
    return map->sorted;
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
