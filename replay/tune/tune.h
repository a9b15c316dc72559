// What tuning one pool has found. run.h finds it.
#pragma once

#include "replay/replay.h"
#include "replay/tune/candidate.h"

// The first choice, on one of the job's pools.
struct other_rank {
    const struct trace *trace;
    row_id pool;
    int64_t survived_until;
    struct run_result result;
    uint64_t smallest_gpu;
};

// By how much the GPU, or the pool's limit, is larger than a candidate needs.
struct margin {
    bool known, of_limit;
    int64_t bytes;
};

struct tune {
    struct trace *trace; // the one that has the chosen pool
    bool many_traces;
    // What its candidates are given, set between tune_choose and tune_run. A setting must carry all of
    // `judged`. Sizes go by `known`, which leaves out guesses at the future.
    struct script judged, known;
    // Where steps of unseen sizes were to come: the setting whose waste does not depend on them.
    const char *favoured;
    int64_t survived_until;
    struct workload workload;
    uint64_t capacity;
    // Growing arrays. The first is in order, best first, and never empty; the second holds the rest, each
    // with an objection.
    struct candidate *candidates, *set_aside;
    struct other_rank *ranks;              // the other processes and GPUs
    uint64_t smallest_gpu;                 // for the first choice on all of them; 0 where there is none
    bool failure_missed;                   // the recorded allocator gets past its own failure in a simulation
    bool order_decides;                    // the first choice fits only in some address orders
    struct margin margin, recorded_margin; // of the first choice, and of recorded settings that do not fit
    bool release_helps; // the recorded settings fit if idle memory is released before the call that starved
    struct replay real; // the first choice on a GPU, or why it was only simulated
};

void tune_free(struct tune *tune);

// The recorded allocator with its recorded settings; null where the trace does not show it.
const struct candidate *tune_recorded(const struct tune *tune);

// What to leave free for a call outside the pool, beyond the `size` that it failed to get: that is seldom the
// last memory that it needs.
uint64_t tune_spare(uint64_t size);
