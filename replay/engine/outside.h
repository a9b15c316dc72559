// Repeats what happened outside the pool: the context, code, libraries and other processes take what they
// took in the recording, and a call that starved there is tried again.
#pragma once

#include "replay/device/handles.h"
#include "replay/engine/replayed.h"

struct outside_memory {
    struct replayed_pool *replayed;
    uint64_t total;     // of the recorded GPU
    uint64_t pool_held; // by the recorded pool, in the driver's eyes
    uint64_t managed;   // the part of that which can live on the host
    uint64_t bytes;     // outside the pool
    uint64_t others;    // held by other processes, where the spec leaves them out
    uint64_t unusable;  // called free, though the driver refused it to the request that is being served
    // The reserve of `record --rescue`, and as much of it as is free in the replay.
    uint64_t held_reserve, reserve;
    const char *entry; // the library entry point that is running, and `bytes` when it began
    uint64_t before_entry;
    bool starved; // the last failure was a driver call's
    struct real_handle {
        int64_t key; // its birth
        void *handle;
        struct real_creator creator;
    } * handles;
    bool measured; // the trace has the driver's own figures
};

// Follows any event on the GPU, after which the recorded pool reserved `recorded` bytes. False where the
// replay has ended.
bool outside_follow(struct outside_memory *outside, const struct event *event, uint64_t recorded);
void outside_free(struct outside_memory *outside);
