// How the rest of the recorder reaches the adapters, without naming any.
#pragma once

#include "trace/recorder/stacks/origin.h"
#include "trace/recorder/stacks/stacks.h"

enum claim {
    CLAIM_NONE,
    CLAIM_SEGMENT,      // the memory is a segment of the adapter's pool
    CLAIM_TOLD_SEGMENT, // and the adapter records that segment itself
};

// Any hook may be null. An adapter that its shim drives through pools.h needs no descriptor.
struct adapter {
    enum framework_id framework;
    void (*on_cuda_start)(void);
    // The driver call with this stack took memory, or failed to, in no pool's call. Where that is only
    // because the call began before it could be hooked, this fills in `pool_call`, which then holds for the
    // one event.
    void (*on_stray_memory)(const struct native_stack *stack);
    // Whether the driver call with this stack takes memory of this kind for its pool.
    enum claim (*claims)(enum kind kind, const struct native_stack *stack);
    // The driver was asked for this stream's id.
    void (*on_stream_asked)(uint64_t stream);
    // Adds what it knows of this thread to an origin. It runs for every request and launch.
    void (*locate)(struct origin *origin);
};

// Each of these calls that hook of every adapter.
void adapters_on_cuda_start(void);
void adapters_on_stray_memory(const struct native_stack *stack);
// The first claim, with the framework that made it.
enum claim adapters_claim(enum kind kind, const struct native_stack *stack, enum framework_id *framework);
void adapters_on_stream_asked(uint64_t stream);
void adapters_locate(struct origin *origin);
