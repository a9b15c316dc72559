// Lines that take most of what is free, as an inference server does for its cache.
#pragma once

#include "trace/follow/follower.h"

// Requests in a row from one line: such a cache is one block, or one for each layer.
struct greedy_line {
    const struct site *site; // null for none
    uint64_t bytes;
    uint64_t free_before; // on the GPU, and idle in its pool
};

struct greedy_line_search {
    const struct catalog *catalog;
    row_id gpu;
    int64_t until;
    struct level *levels; // by pool
    uint64_t free_bytes;
    bool measured; // else it goes by the segments
    struct greedy_line current, largest;
};

// Looks for the largest before the event `until` that took at least a tenth of the GPU, and four fifths of
// what was free.
struct follower greedy_line_start(struct greedy_line_search *search, const struct catalog *catalog,
                                  row_id gpu, int64_t until);
struct greedy_line greedy_line_found(const struct greedy_line_search *search);
void greedy_line_end(struct greedy_line_search *search);

// The same in a pass of its own.
CHECKED bool greedy_line_find(struct trace *trace, row_id gpu, int64_t until, struct greedy_line *greedy,
                              struct error *error);
