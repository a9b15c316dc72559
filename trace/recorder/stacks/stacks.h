// The calling thread's stacks. Each is defined in the spool when first seen; 0 is no stack.
#pragma once

#include "trace/recorder/core/modules.h"
#include "trace/spool/records.h"

enum {
    NATIVE_DEPTH = 128
};

struct native_stack {
    int depth;
    uint64_t era;                  // see unloads.h
    void *addresses[NATIVE_DEPTH]; // null where frames were left out
};

void stacks_start(void);

// From here on, every native stack of this process is empty.
void stacks_stop_unwinding(void);

// The frame that stands for the middle of a stack that is too deep.
spool_id frames_left_out(void);

void native_stack_capture(struct native_stack *stack);
bool native_stack_enters(const struct native_stack *stack, const struct module *module);
spool_id native_stack_id(const struct native_stack *stack);
spool_id native_stack_id_here(void);

// Sets the event's Python stack or, where the thread has no Python frames, its native one.
void stacks_attach(struct spool_event *event);

// Sets both, and leaves the native one in `stack`.
void stacks_attach_both(struct spool_event *event, struct native_stack *stack);
