// What a trace comes to. Renderers only put this into words.
#pragma once

#include "report/finding.h"
#include "report/moment.h"
#include "report/timeline.h"

struct pool_report {
    row_id pool;
    struct holder *at_peak;
    struct timeline timeline;
};

// The first failure of its sort that nothing overcame. `cause` has no site where there was none.
struct incident {
    struct event cause;  // the request, or the driver call
    struct event report; // the library's status that it surfaced as; no site where none did
    struct moment moment;
};

struct gpu_report {
    row_id gpu;
    struct ledger ledger; // at the end, with the peaks of the whole run
    struct moment peak, chosen;
    struct incident failed_request, starved_call;
};

// One kind of driver memory or handle, over all processes.
struct kind_report {
    uint64_t allocations, live_bytes, peak_bytes;
};

// The moment for the ledger, where the user names one: after an event, or a time from the start.
struct report_options {
    int64_t at_event, at_us;
};

struct report {
    const char *path;
    const struct catalog *catalog;
    struct pool_report *pools; // the one to look at first comes first
    struct gpu_report *gpus;   // by row_id
    row_id first_gpu;          // the one to look at first
    uint64_t requests;         // of all pools
    struct level peak, last;   // the highest of any one pool
    bool checked;              // the trace has the driver's own figures
    uint64_t peak_process_bytes, unexplained_bytes;
    struct kind_report kinds[KIND_COUNT];
    struct holding *at_end;   // by site
    uint64_t *largest;        // by site: the size of its largest allocation
    struct finding *findings; // the gravest first
};

// Free the report whether or not this succeeds. It must not outlive the trace.
CHECKED bool report_build(struct trace *trace, const struct report_options *options, struct report *report,
                          struct error *error);
void report_free(struct report *report);

// The moment that the user chose, else the last failure, else the peak; `name` says which.
const struct moment *gpu_report_moment(const struct gpu_report *gpu, const char **name);
