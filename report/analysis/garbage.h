// What Julia's garbage collector frees on one GPU. An array that the program has dropped keeps its memory
// until a collection, and one that has grown old until a full collection.
#pragma once

#include "trace/follow/call_tree.h"
#include "trace/follow/holdings.h"

struct garbage_source {
    struct holding held;
    uint64_t survivors; // how many outlived the last collection
    uint64_t kept;      // and the last one that is known to have been full
    uint64_t collected; // by the collection that is going on
    bool finalized;     // its allocations wait for finalizers
    bool dropped;       // a collection has freed some of them
};

struct collection {
    uint64_t freed, left;
    const struct site *largest; // of the sites whose memory it freed
};

struct garbage {
    const struct call_tree *tree;
    const struct site **sites;      // by source
    struct garbage_source *sources; // null in any other language
    uint8_t *frees;                 // by site: its enum julia_free
    bool collecting, in_full;
    uint64_t retried_requests;
    struct collection now, largest;
};

// False where the GPU's process is not Julia's, and there is nothing to follow.
bool garbage_start(struct garbage *garbage, const struct call_tree *tree, row_id gpu);
void garbage_follow(struct garbage *garbage, const struct event *event);
// After the last event.
void garbage_finish(struct garbage *garbage);
void garbage_free(struct garbage *garbage);

// Whether what a source gains, at `count` allocations a step, may be nothing but arrays that wait for a
// collection.
bool garbage_explains(const struct garbage *garbage, int32_t source, uint64_t count);
