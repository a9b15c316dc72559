// The pool layer for pools that tell of no segments: theirs are what the driver gives while they grow.
#pragma once

#include "trace/recorder/core/spool.h"

enum pool_stage {
    STAGE_OUTSIDE,
    STAGE_SERVING, // inside a request, so a segment that is freed now goes in a retry
    STAGE_GROWING,
};

// What a pool is doing on this thread.
extern _Thread_local struct pool_call {
    enum framework_id pool;
    enum pool_stage stage;
    void (*on_segment)(int16_t device, uint64_t size); // just before it is recorded; may be null
    const char *constructor;                           // where the pool is only now being made
    uint64_t least;                                    // the request that it grows for, or 0
} pool_call;

// `type` is EVENT_ALLOCATE, EVENT_FAILURE or EVENT_COMPLETE.
void pool_record_request(enum event_type type, struct pool_request request);
void pool_record_limit(enum framework_id pool, int16_t device, uint64_t bytes);
void pool_record_settings(enum framework_id pool, int16_t device, const char *settings);
// `opaque` where the pool's requests are not recorded.
void pool_record_sample(enum framework_id pool, int16_t device, uint64_t in_use, uint64_t peak, bool opaque);
