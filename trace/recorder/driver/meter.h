// Measures what driver calls cost. Contexts, code, stacks, streams and graphs show in no call's arguments,
// only as a change in what the driver says that the process holds.
//
// A check is taken before and after such a call. The trace keeps the raw figures, and the ledger does the
// sums: a change up to the first check is unexplained, and a change up to the second is the call's.
#pragma once

#include <cuda.h>

#include "trace/spool/records.h"

// What to blame for a change: the stacks are added here, and only if there was one.
struct cause {
    enum kind kind;
    const char *call, *kernel;
};

void meter_begin(int device);
// Ends what meter_begin began, and gives the change.
int64_t meter_end(int device, struct cause cause);

// A check that blames nothing. With `only_if_old`, at most ten a second.
void meter_check(int device, bool only_if_old);

// For a context that has just been made, when nothing is current yet.
int64_t meter_new_context(int device);
void meter_end_context(int device);

// The driver's stream-ordered pools grow and shrink by themselves, so each check asks for their sizes.
void meter_watch_pool(int device, CUmemoryPool pool);
void meter_forget_pool(CUmemoryPool pool);
// Has each of them release what is idle.
void meter_trim_pools(int device);
