// What a replay is asked, and what it answers.
#pragma once

#include "replay/engine/allocator.h"
#include "replay/engine/script.h"
#include "trace/model/catalog.h"

// A replay of more requests than this is long, and is spared what only refines its answer.
#define SHORT_REPLAY_REQUESTS 100000

// What to replay, and under which conditions. A size of 0 is the recorded one.
struct replay_spec {
    row_id pool;
    const struct gpumem_strategy *strategy;
    struct call_watch *watch; // for a stranger's strategy, whose answers are checked
    bool recorded_settings;   // the strategy stands for the recorded allocator, and follows its settings
    const char *config;       // on top of those
    uint64_t capacity, pool_limit;
    uint64_t headroom;  // kept out of the pool's reach
    bool retry_outside; // a call that finds no memory outside the pool has the pool release its idle memory
    bool one_stream;    // as if all requests came on the default stream
    bool alone;         // as if no other process were on the GPU
    bool probes;        // repeat the recorded accesses
    const struct script *script; // null for the trace as it is
    int64_t survived_until;      // a recorded failure before this event does not end the replay
    uint64_t first_requests;     // stop after so many; 0 for all
    uint64_t ceiling;            // a long replay stops once its peak is above this; 0 for none
    int64_t until;               // only whether it gets past this event matters; 0 for the whole trace
    bool until_inexact;          // stop where it first parts from the recording
};

// Whether the spec's strategy, with the settings that it starts from, is the recorded pool's.
bool replay_spec_repeats(const struct replay_spec *spec, const struct pool *pool);

enum outcome {
    OUTCOME_OK,
    OUTCOME_OOM,
    OUTCOME_ILLEGAL_ADDRESS,
    OUTCOME_UNSUPPORTED, // the program asked for something that the strategy lacks
};

const char *outcome_name(enum outcome outcome);

// Plain data, so that it can come back from a child process.
struct run_result {
    enum outcome outcome;
    uint64_t requests; // served
    struct level peak, last;
    uint64_t takes, returns;
    uint64_t driver_calls; // that those cost
    uint64_t retries;      // requests for which the pool had to wait for the GPU
    uint64_t capacity, limit;
    bool exact;                 // at every request the pool was as it was in the recording
    bool stopped;               // at the ceiling, so its figures are lower bounds
    bool from_cut;              // trimmed history was passed over
    bool approximate;           // a checkpoint's blocks were asked for anew
    bool capacity_missed;       // the strategy would have sized itself by the GPU
    bool blurred;               // other processes on the GPU may have moved the reserved bytes
    uint64_t failures_passed;   // requests and calls that failed for good in the recording, and not here
    uint64_t failures_survived; // that the job went on after, and so does the replay
    uint64_t silent_accesses;   // stale or overrunning, and no fault under this strategy
    uint64_t others_left_out;   // the most that other processes held, where the spec is `alone`
    uint64_t rescues;           // of the recording, whose flushes the replay repeats
    uint64_t outside_retries;
    bool redid_line;                     // a retry had to start its line again
    uint64_t assumed_need;               // of a failed call that never said how much it needed
    uint64_t real_handles, held_handles; // on a real GPU: made by their library, or stood for by plain memory
    struct {
        row_id site;
        int64_t event;
        uint64_t size;
        bool recorded;       // it failed in the recording too
        bool at_start;       // it was the pool's initial segment
        bool at_own_maximum; // the GPU had room, and the pool did not ask for it
        uint64_t outside;
        uint64_t largest_free_block; // UNKNOWN_BYTES where the strategy cannot tell
        bool real_call;              // the library's own entry point failed
        int status;
        char status_name[80];
        // Of an access that faulted.
        char kernel[128];
        int parameter;
        row_id allocated_at, freed_at;
    } failure;
};

// Each other address order takes as long as the replay itself, so a long one pays that only where it may not
// fit.
bool order_is_worth_weighing(const struct run_result *result);
