// Where one pool's live requests lie in its segments.
#pragma once

#include <bsd/sys/tree.h>

#include "trace/model/catalog.h"

// A whole segment, or a run of mapped pages.
struct span {
    uint64_t address, size;
    const struct site *site;
    bool paged;
};

struct placed {
    uint64_t address, size;
    const struct site *site;
    bool freed;  // and waiting for other streams
    bool alone;  // in no segment that the trace shows: it came straight from the driver, or from a hidden one
    bool sorted; // it is in the map's array of that name
    uint32_t slot;
};

struct block_map {
    RB_HEAD(span_tree, span_node) spans; // by address
    struct span_node *recent;            // that the last block went into; may be null
    size_t span_count;
    uint64_t spanned; // by them and by the blocks that are alone
    size_t live;
    struct placed *slots;  // by slot; vacant ones have no site
    struct placed *sorted; // those that were alive when they were last asked for
    uint64_t handles;      // the bytes of all blocks so far that have a handle and no address
};

// Takes one of the pool's events. For one of a request's, returns its block, which lasts until the next call.
const struct placed *block_map_follow(struct block_map *map, const struct catalog *catalog,
                                      const struct event *event);
void block_map_free(struct block_map *map);

// The spans by address, as a growing array.
struct span *block_map_spans(const struct block_map *map);

// The live blocks by address, as a growing array of the map's own. Only the new ones need sorting each time.
const struct placed *block_map_blocks(struct block_map *map);

// Those of the sorted blocks that start in the span. Ask for spans in their order, with `*next` 0 at first.
const struct placed *span_blocks(const struct span *span, const struct placed *blocks, size_t *next,
                                 size_t *count);
