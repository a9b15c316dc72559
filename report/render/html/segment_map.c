#include "report/render/html/segment_map.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"

struct filled_span {
    const struct span *span;
    const struct placed *blocks;
    size_t count;
    uint64_t idle;
};

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct filled_span *)a)->span, ((const struct filled_span *)b)->span);
}

static int idlest_first(const void *a, const void *b)
{
    const struct filled_span *one = a, *two = b;
    return one->idle != two->idle ? COMPARE(two->idle, one->idle) : by_address(a, b);
}

static struct filled_span *fill_spans(const struct span *all, const struct placed *blocks, size_t most)
{
    struct filled_span *spans = NULL;
    size_t next = 0;
    FOR_EACH (span, all) {
        struct filled_span filled = {.span = span, .idle = span->size};
        filled.blocks = span_blocks(span, blocks, &next, &filled.count);
        for (size_t i = 0; i < filled.count; i++)
            filled.idle = sub_saturating(filled.idle, filled.blocks[i].size);
        arrput(spans, filled);
    }
    if (arrlenu(spans) > most) {
        ARRAY_SORT(spans, idlest_first);
        arrsetlen(spans, most);
        ARRAY_SORT(spans, by_address);
    }
    return spans;
}

// Blocks join for as long as they span no more than `grain` together.
static void add_span(struct piece **segment_map, const struct page *page, row_id pool,
                     const struct filled_span *filled, uint64_t grain)
{
    const struct span *span = filled->span;
    unsigned flags = (span->paged ? SEGMENT_PAGED : 0) | (span->site->private_pool ? SEGMENT_PRIVATE : 0) |
                     (span->site->stream ? SEGMENT_SIDE_STREAM : 0);
    arrput(*segment_map, ((struct piece){(uint64_t)pool, span->address, span->size, .detail = flags}));
    uint64_t largest = 0;
    for (size_t i = 0; i < filled->count; i++) {
        const struct placed *block = &filled->blocks[i];
        if (!i || block->address + block->size - arrlast(*segment_map).address > grain) {
            arrput(*segment_map, ((struct piece){(uint64_t)pool, block->address}));
            largest = 0;
        }
        struct piece *piece = &arrlast(*segment_map);
        piece->idle += sub_saturating(block->address, piece->address + piece->size);
        piece->size = block->address + block->size - piece->address;
        piece->blocks++;
        if (block->size > largest)
            piece->detail = (uint64_t)page->shares[block->site - page->catalog->sites].source;
        largest = MAX(largest, block->size);
    }
}

void segment_map_add(struct piece **segment_map, const struct page *page, row_id pool,
                     struct block_map *layout, size_t most)
{
    if (!layout->span_count)
        return;
    const struct placed *blocks = block_map_blocks(layout);
    struct span *all = block_map_spans(layout);
    struct filled_span *spans = fill_spans(all, blocks, most / 4);
    uint64_t shown = 0, count = 0;
    FOR_EACH (filled, spans) {
        shown += filled->span->size;
        count += filled->count + 1;
    }
    // A power of two, so that one moment's pieces are mostly the next one's too.
    uint64_t grain = count > most;
    while (grain && grain < shown / (most / 4))
        grain *= 2;
    FOR_EACH (filled, spans)
        add_span(segment_map, page, pool, filled, grain);
    arrfree(spans);
    arrfree(all);
}

static int order(const struct piece *a, const struct piece *b)
{
    return a->pool != b->pool         ? COMPARE(a->pool, b->pool)
           : a->address != b->address ? COMPARE(a->address, b->address)
           : a->blocks != b->blocks   ? COMPARE(a->blocks, b->blocks)
                                      : memcmp(a, b, sizeof *a);
}

// A piece's address is told from the end of the block before it, or from the start of the segment.
static void put_piece(struct varint_stream *stream, const struct piece *piece, const struct piece *previous)
{
    uint64_t from = previous ? previous->address + (previous->blocks ? previous->size : 0) : 0;
    varint_stream_put(stream, piece->blocks);
    varint_stream_put_change(stream, (int64_t)(piece->address - from));
    varint_stream_put(stream, piece->size);
    varint_stream_put(stream, piece->detail);
    if (piece->blocks != 1)
        varint_stream_put(stream, piece->blocks ? piece->idle : piece->pool);
}

void segment_map_put_changes(struct varint_stream *stream, const struct piece *before,
                             const struct piece *now)
{
    size_t old = 0, at = 0, old_count = arrlenu(before), count = arrlenu(now);
    while (old < old_count || at < count) {
        size_t kept = 0, dropped = 0, added = 0;
        for (; old < old_count && at < count && !order(&before[old], &now[at]); old++, at++)
            kept++;
        for (; old < old_count && (at == count || order(&before[old], &now[at]) < 0); old++)
            dropped++;
        while (at + added < count && (old == old_count || order(&before[old], &now[at + added]) > 0))
            added++;
        varint_stream_put(stream, kept);
        varint_stream_put(stream, dropped);
        varint_stream_put(stream, added);
        for (; added; added--, at++)
            put_piece(stream, &now[at], at ? &now[at - 1] : NULL);
    }
    for (int i = 0; i < 3; i++)
        varint_stream_put(stream, 0);
}
