// A whole replay: chooses the pool, the address order and the device, and runs the engine.
#pragma once

#include "replay/engine/engine.h"

enum device_choice {
    DEVICE_AUTO,
    DEVICE_SIM,
    DEVICE_CUDA,
};

// As on the command line. Null, 0 and -1 leave the choice to the recording.
struct replay_options {
    const char *strategy; // a name, or the path of a plug-in
    const char *config;
    enum device_choice device;
    int cuda_ordinal;
    uint64_t capacity, pool_limit, headroom;
    bool retry_outside, one_stream;
    int rank, gpu;
    const char *gpu_uuid; // or its start
    const char *pool;
    const struct script *script; // for the chosen pool; null to replay the trace as it is
};

struct replay {
    struct replay_spec spec; // it has no strategy where that is a plug-in
    char strategy_name[64];
    enum placement placement; // the address order that a real GPU should follow
    struct run_result result;
    bool needs_gpu; // the strategy cannot be simulated
    bool recording_failed;
    int recorded_status;        // of a fault on the GPU, or 0
    const char *recorded_fault; // its name
    unsigned faults_under; // where an access is stale: a bit for each of `strategies` that it faults under
    bool on_gpu;
    char gpu_name[128];
    char why_simulated[1024]; // where the choice was left to us
    char **unknowns;          // see unknowns.h; for the caller to find and free
    // Simulated under other address orders. Where the replay kept to the recording, the order is known.
    struct {
        bool weighed, matters;
        bool changes_outcome;
        uint64_t lowest_peak, highest_peak;
    } order;
};

CHECKED bool replay_run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                        struct error *error);

// Of those that the options allow, the pool that failed first, or else peaked highest. Fills in the spec's
// `pool` and `probes`, and how the recording ended.
CHECKED bool replay_choose_pool(struct trace *trace, const struct replay_options *options,
                                struct replay *replay, struct error *error);

// The pool that one of a job's traces puts forward, by the same rules.
struct nominee {
    const struct pool *pool; // null where the options allow none
    int64_t failed_us;       // since 1970; INT64_MAX for never
};

CHECKED bool replay_nominate(struct trace *trace, const struct replay_options *options,
                             struct nominee *nominee, struct error *error);
bool nominee_comes_first(const struct nominee *nominee, const struct nominee *other);

// Whether it is `ok` only as far as a trace goes that ends before its job would have.
bool replay_only_ran_out_of_trace(const struct catalog *catalog, const struct replay *replay);

// An outcome's name, or for a fault that no replay can end in, "device-assert" or "fault".
const char *replay_recorded_outcome(const struct replay *replay);

// What --rank calls the process. Where a job has no launcher, its processes count in the order in which they
// started.
int replay_rank_of(const struct catalog *catalog, row_id process);

// For findings: a simulation alone. A spec with no strategy is the recorded allocator with its recorded
// settings.
CHECKED bool replay_simulate(struct trace *trace, struct replay_spec spec, struct run_result *result,
                             struct error *error);
// Whether the spec gets past the failure at this event.
CHECKED bool replay_gets_past(struct trace *trace, struct replay_spec spec, int64_t event, bool *passes,
                              struct error *error);
