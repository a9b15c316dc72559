#include "trace/layout.h"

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
static size_t search(const struct layout *layout, uint64_t address)
{
    size_t low = 0, high = arrlenu(layout->spans);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&layout->spans[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct layout *layout, size_t at, struct span span)
{
    if (span.size)
        arrins(layout->spans, at, span);
    layout->spanned += span.size;
}

static struct span take_out(struct layout *layout, size_t at)
{
    struct span span = layout->spans[at];
    arrdel(layout->spans, at);
    layout->spanned -= span.size;
    return span;
}

static void carve(struct layout *layout, uint64_t start, uint64_t end)
{
    size_t at;
    while ((at = search(layout, start)) < arrlenu(layout->spans) && layout->spans[at].address < end) {
        struct span span = take_out(layout, at);
        insert(layout, at, (struct span){end, excess(end_of(&span), end), span.site, span.paged});
        span.size = excess(start, span.address);
        insert(layout, at, span);
    }
}

static void join_if_one_run(struct layout *layout, size_t at)
{
    if (!at || at >= arrlenu(layout->spans))
        return;
    struct span *below = &layout->spans[at - 1], *above = below + 1;
    if (below->paged && above->paged && end_of(below) == above->address &&
        below->site->stream == above->site->stream) {
        below->size += above->size;
        arrdel(layout->spans, at);
    }
}

static void follow_segment(struct layout *layout, const struct event *event)
{
    struct span span = {event->address, event->size, event->site, event->type == EVENT_SEGMENT_MAP};
    if (end_of(&span) < span.address)
        return;
    carve(layout, span.address, end_of(&span));
    if (event_segment_change(event) < 0)
        return;
    size_t at = search(layout, span.address);
    insert(layout, at, span);
    join_if_one_run(layout, at + 1);
    join_if_one_run(layout, at);
}

static struct placed place(struct layout *layout, const struct allocation *allocation)
{
    struct placed block = {allocation->address, allocation->size, allocation->site};
    if (block.site->kind == KIND_ARRAY || block.site->kind == KIND_PHYSICAL) {
        block.address = MADE_UP_ADDRESSES + layout->handles;
        layout->handles += block.size;
    }
    size_t at = search(layout, block.address);
    block.alone = at == arrlenu(layout->spans) || layout->spans[at].address > block.address;
    return block;
}

const struct placed *layout_follow(struct layout *layout, const struct catalog *catalog,
                                   const struct event *event)
{
    // The driver's stream-ordered pool tells its size, but not where its memory is.
    if (event_segment_change(event) && !text_equal(catalog->pools[event->site->pool].name, POOL_OWN))
        follow_segment(layout, event);
    if (!event->allocation || !site_requests(catalog, event->allocation->site))
        return NULL;
    while (arrlenu(layout->slots) <= event->allocation->slot)
        arrput(layout->slots, (struct placed){0});
    struct placed *block = &layout->slots[event->allocation->slot];
    if (event->type == EVENT_ALLOCATE) {
        *block = place(layout, event->allocation);
        layout->spanned += block->alone ? block->size : 0;
        layout->live++;
    } else if (event->type == EVENT_FREE) {
        block->freed = true;
    } else {
        block->site = NULL;
        layout->spanned -= block->alone ? block->size : 0;
        layout->live--;
    }
    return block;
}

void layout_free(struct layout *layout)
{
    arrfree(layout->spans);
    arrfree(layout->slots);
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct placed *)a)->address, ((const struct placed *)b)->address);
}

struct placed *layout_blocks(const struct layout *layout)
{
    struct placed *blocks = NULL;
    FOR_EACH (block, layout->slots)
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
