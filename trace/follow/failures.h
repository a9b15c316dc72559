// What went wrong on each GPU. It needs only a trace's rarer events.
#pragma once

#include "trace/follow/follower.h"
#include "trace/model/failures.h"

struct gpu_failures {
    bool refused;  // a request failed for want of memory
    bool starved;  // a call outside any pool failed for want of memory
    bool accesses; // from `record --access`
    int fault;     // the first fatal status, or 0
    const char *fault_name;
    int64_t fault_us;
    bool doubtful;     // a request failed that the trace calls recovered
    int64_t failed_us; // when it first starved, faulted or failed a request for good; INT64_MAX for never
    uint64_t counts[FAILURE_SORTS];
    int64_t firsts[FAILURE_SORTS][4], lasts[FAILURE_SORTS];
    int64_t survived_until; // see attempts.h
};

struct trace_failures {
    const struct catalog *catalog;
    struct gpu_failures *gpus; // by row_id, to free
};

struct follower failures_start(struct trace_failures *failures, const struct catalog *catalog);
void failures_mark(const struct trace_failures *failures, struct marks *marks);

// In passes of its own, which also find what the job survived: such failures count for nothing here. Gives an
// array by the GPU's row_id, to free.
CHECKED bool gpu_failures_find(struct trace *trace, struct gpu_failures **gpus, struct error *error);
