// What `tune` must know of the recorded job, besides its requests.
#pragma once

#include "replay/engine/script.h"
#include "trace/store/reader.h"

struct workload {
    const struct catalog *catalog;
    row_id pool, process;
    enum framework_id framework; // whose settings apply
    bool pluggable;              // it runs on an allocator from the program, which could not answer it
    bool python, many_streams;
    uint64_t floor;           // the peak of live requests, with any that failed for good
    struct event floor_event; // the request that first reached it
    struct event failure;    // for want of memory, that the job did not survive; no site where there was none
    bool neighbour_failed;   // a request to another pool on the GPU did
    const char *fault;       // the status of a fault on the GPU
    bool cut_short;          // the trace does not show all that the job would have asked for
    bool outside_known;      // the trace shows the memory outside the pool
    uint64_t others;         // the most that other processes held on the GPU
    uint64_t hidden_retries; // by the recorded pool, under a limit that the trace does not show
};

// Of the script's pool, as the script has it. Failures before the event `survived_until` do not count.
CHECKED bool workload_read(struct trace *trace, const struct script *script, int64_t survived_until,
                           struct workload *workload, struct error *error);

// A variable of its environment, or null.
const char *workload_variable(const struct workload *workload, const char *name);

// Whether it has so many requests that a simulation of them all is worth avoiding.
bool workload_is_long(const struct workload *workload);
