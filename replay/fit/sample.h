// What one pool was asked in one run of a known size, held in memory to be replayed many times.
#pragma once

#include "replay/device/device.h"
#include "replay/tune/workload.h"

enum {
    NEVER = INT32_MAX,
    // Dozens of steps of a large model. A search replays them a hundred times.
    MOST_SAMPLED_REQUESTS = 300000,
};

struct sampled_request {
    const struct site *site;
    uint64_t bytes;
    row_id label;
    int32_t born, ended; // places in `moves`; NEVER for one that outlived the trace
    // What tells it from the others of its stack, at any size. A burst is the requests that one stack makes
    // in a row.
    uint64_t stack, tag; // hashes of its stack and of its label; the second is 0 where it has none
    int32_t burst;       // among those of its stack
    int32_t bursts_lived;
    int32_t requests_lived;
};

struct sampled_move {
    int64_t number, time_us;
    const struct site *site; // null where `index` is in `others`
    int32_t index;           // in `requests`
    enum event_type type;
};

struct other_event {
    struct event event;
    struct allocation allocation; // where the event had one
};

// All arrays are growing ones.
struct sample {
    uint64_t size;
    struct trace *trace;
    struct workload workload;
    enum placement placement;
    bool failed;   // it ran out of memory, and then its last request is the one that was refused
    bool restores; // it starts from a checkpoint
    bool abridged; // the trace has more requests than were read
    struct sampled_request *requests;
    struct sampled_move *moves;
    struct other_event *others;
    size_t unused_slot;
};

// Free the sample whether or not this succeeds.
CHECKED bool sample_read(struct trace *trace, row_id pool, uint64_t size, struct sample *sample,
                         struct error *error);
void sample_free(struct sample *sample);

// Scratch memory is given back before anything else of note is asked for.
static inline bool request_is_brief(const struct sampled_request *request)
{
    return request->requests_lived < 2;
}
