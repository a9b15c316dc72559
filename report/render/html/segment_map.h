// The segment map at one moment, and how it differs from the one before.
#pragma once

#include "report/render/html/page.h"
#include "report/render/html/varint_stream.h"
#include "trace/follow/block_map.h"

enum {
    SEGMENT_PAGED = 1,
    SEGMENT_PRIVATE = 2,
    SEGMENT_SIDE_STREAM = 4,
};

// A segment, or blocks that lie side by side in the segment before it. Compared whole, so it has no padding.
struct piece {
    uint64_t pool, address, size;
    uint64_t blocks; // 0 for a segment
    uint64_t idle;   // between the blocks
    uint64_t detail; // a segment's flags, or the source of the largest block
};

// Appends about `most` pieces at most: small blocks are joined, and the fullest segments left out.
void segment_map_add(struct piece **segment_map, const struct page *page, row_id pool,
                     struct block_map *layout, size_t most);

// Writes edits, each as the numbers of old pieces to keep and to drop, and of new ones that follow.
// Three zeros end them.
void segment_map_put_changes(struct varint_stream *stream, const struct piece *before,
                             const struct piece *now);
