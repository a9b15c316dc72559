// Makes an event of a driver call, and records it.
#pragma once

#include <cupti.h>

#include "trace/recorder/driver/calls.h"
#include "trace/recorder/stacks/stacks.h"

// Null for a call that moves no memory, which the next two accept.
const struct call *call_of(CUpti_CallbackId id);
// False where the call turns out not to concern us.
bool call_read(const struct call *call, const CUpti_CallbackData *data, bool succeeded,
               struct spool_event *event);
// Gives a launch that found no memory the size of its kernel's stacks, where those are what did not fit.
void call_size_launch(const struct call *call, const CUpti_CallbackData *data, struct spool_event *event);

// The kernel or graph of a call with MEASURE_FIRST.
const void *call_handle(const struct call *call, const CUpti_CallbackData *data);

// Finds the pool, if any, on whose behalf this memory is taken.
void call_find_pool(struct spool_event *event, const struct native_stack *stack);
// With its stacks and its pool.
void call_record(struct spool_event *event, const CUpti_CallbackData *data, const char *text);
