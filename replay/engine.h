// Sends one pool's recorded requests to a strategy on a device, and repeats the memory outside the pool as it
// was.
#pragma once

#include "replay/strategy/strategy.h"
#include "trace/store/reader.h"

// What to replay, and under which conditions. A size of 0 is the recorded one.
struct plan {
    row_id pool;
    const struct strategy *strategy;
    bool recorded_settings; // the strategy stands for the recorded allocator, and follows its settings
    const char *config;     // on top of those
    uint64_t capacity, pool_limit;
};

enum outcome {
    OUTCOME_OK,
    OUTCOME_OOM,
};

const char *outcome_name(enum outcome outcome);

// Plain data, so that it can come back from a child process.
struct run_result {
    enum outcome outcome;
    uint64_t requests; // served
    struct level peak, last;
    uint64_t takes, returns;
    uint64_t capacity, limit;
    bool exact;               // at every request the pool was as it was in the recording
    bool approximate;         // a checkpoint's blocks were asked for anew
    uint64_t failures_passed; // requests that failed for good in the recording, and were served here
    struct {
        row_id site;
        int64_t event;
        uint64_t size;
        bool recorded; // it failed in the recording too
        uint64_t outside, largest_free_block;
    } failure;
};

// With `until_inexact`, stops where the replay first parts from the recording.
CHECKED bool engine_run(struct trace *trace, const struct plan *plan, struct backend *backend,
                        enum placement placement, bool until_inexact, struct run_result *result,
                        struct error *error);
