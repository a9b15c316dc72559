// The driver calls that issue work to a stream, wait for it or capture it.
#pragma once

#include <cupti.h>
#include <stdbool.h>

enum {
    NO_STREAM = -1,
    STREAM_IN_CONFIG = -2,
};

enum action {
    LAUNCHES = 1, // a kernel
    ISSUES,       // other work
    WAITS_FOR_STREAM,
    WAITS_FOR_CONTEXT,
    MARKS_STREAM, // with an event
    WAITS_FOR_MARK,
    FORGETS_MARK,
    BEGINS_CAPTURE,
    ENDS_CAPTURE,
};

struct work_call {
    uint8_t action;
    bool per_thread_stream;
    int16_t stream_at; // in its parameters
};

// Null for any other call.
const struct work_call *work_call(CUpti_CallbackId id);
