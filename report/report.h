// What a trace comes to. Renderers only put this into words.
#pragma once

#include "report/holders.h"
#include "report/timeline.h"
#include "trace/store/reader.h"

struct pool_report {
    row_id pool;
    struct holder *at_peak;
    int64_t peak_us;
    struct timeline timeline;
    struct event failure; // the first request that failed for good; no site where none did
};

// One kind of driver memory, over all processes.
struct kind_report {
    uint64_t allocations, live_bytes, peak_bytes;
};

struct report {
    const char *path;
    const struct catalog *catalog;
    struct pool_report *pools; // the one to look at first comes first
    uint64_t requests;         // of all pools
    struct level peak, last;   // the highest of any one pool
    struct kind_report kinds[KIND_COUNT];
};

// Free the report whether or not this succeeds. It must not outlive the trace.
CHECKED bool report_build(struct trace *trace, struct report *report, struct error *error);
void report_free(struct report *report);
