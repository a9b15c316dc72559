// What one pass over a trace's rarer events says of each GPU, to spare the passes that would find nothing.
#pragma once

#include "trace/store/reader.h"

struct gpu_failures {
    bool starved;  // a call outside any pool failed for want of memory
    bool accesses; // from `record --access`
    int fault;     // the first fatal status, or 0
    const char *fault_name;
    int64_t failed_us; // when it first starved, faulted or failed a request for good; INT64_MAX for never
};

// Gives an array by the GPU's row_id, to free.
CHECKED bool gpu_failures_find(struct trace *trace, struct gpu_failures **surveys, struct error *error);
