// The driver calls that take or return memory, and how to read their parameters.
#pragma once

#include <cupti.h>

#include "trace/spool.h"

struct call {
    uint8_t type; // EVENT_ALLOCATE, EVENT_FREE or SPOOL_RETAIN
    uint8_t kind;
    bool per_thread_stream; // a null stream means the thread's own
    // Fills in the event, and may change its type. Results are read only where the call `succeeded`.
    // False where this call turns out not to concern memory.
    bool (*read)(const void *parameters, bool succeeded, struct spool_event *event);
};

// Null for any other call.
const struct call *call_find(CUpti_CallbackId id);
