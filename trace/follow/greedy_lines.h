// Lines that take most of what is free, as an inference server does for its cache.
#pragma once

#include "trace/store/reader.h"

// Requests in a row from one line: such a cache is one block, or one for each layer.
struct greedy_line {
    const struct site *site; // null for none
    uint64_t bytes;
    uint64_t free_before; // on the GPU, and idle in its pool
};

// The largest before the event `until` that took at least a tenth of the GPU, and four fifths of what was
// free.
CHECKED bool greedy_line_find(struct trace *trace, row_id gpu, int64_t until, struct greedy_line *greedy,
                              struct error *error);
