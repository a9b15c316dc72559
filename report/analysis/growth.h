// What the steps of a GPU's loops leave behind, in number or in size, without levelling off.
#pragma once

#include "report/analysis/garbage.h"
#include "report/analysis/lows.h"
#include "trace/follow/attempts.h"

// What the allocations from one stack came to.
struct growing_source {
    const struct site *site;
    int32_t source;
    struct holding first, last; // the least that was live in the loop's first turn, and in its last
    uint64_t bytes;             // that it gained
    uint64_t rate;              // in each turn, after the warm-up
    uint64_t reached;           // by the end of the last turn
    uint64_t at_failure;        // of its gain, what was still live at the last failed request
    bool by_size;               // its allocations got larger, and no more
    bool handed_on;             // the program joined it or used it up after the loop, so it was a result
    int releases;
    int64_t released_after;
};

struct growth {
    const struct loop *loop;
    uint64_t turns;                 // that it was seen over
    struct growing_source *sources; // the largest first
    bool is_cache;                  // of keys and values, which grows with each token by design
    bool is_vague;                  // its loop has no name, or only counts threads that did not make it
    bool ends_in_failure;           // it was seen up to a failed request
    uint64_t bytes, rate, at_failure;
};

// What rose like growth, and may be only garbage that no collection came for.
struct uncollected {
    uint64_t bytes;
    const struct site *largest;
};

struct growths {
    struct growth *all; // the largest first
    struct garbage garbage;
    struct uncollected uncollected;
    struct growth_search *search;
};

// `lows` may be null.
struct follower growths_start(struct growths *growths, const struct loops *loops,
                              const struct attempts *attempts, const struct lows *lows);
// After the last event.
void growths_finish(struct growths *growths);
void growths_free(struct growths *growths);
