// The driver calls that move memory, and how to read their parameters.
#pragma once

#include "trace/recorder/driver/newer_calls.h"
#include "trace/spool/records.h"

enum {
    CALL_SILENT = 255 // a type for calls that are only measured
};

// When to ask the driver what a call cost.
enum measure {
    MEASURE_ALWAYS,
    MEASURE_NEVER,
    MEASURE_FIRST, // for each kernel or graph
    MEASURE_TIMED, // where the last measurement is old
};

struct call {
    uint8_t type; // EVENT_ALLOCATE, EVENT_FREE, SPOOL_RETAIN or CALL_SILENT
    uint8_t kind;
    // Fills in the event, and may change its type and kind. Results are read only where the call `succeeded`.
    // False where this call turns out not to concern us.
    bool (*read)(const void *parameters, bool succeeded, struct spool_event *event);
    uint8_t measure;
    bool per_thread_stream; // a null stream means the thread's own
    uint8_t handle_at;      // with MEASURE_FIRST: where the parameters have the kernel or graph
};

// Null for any other call.
const struct call *memory_call(CUpti_CallbackId id);
const struct call *handle_call(CUpti_CallbackId id);

// Readers for the many calls that take an address or handle first, or a place for one.
bool call_read_first(const void *parameters, bool succeeded, struct spool_event *event);
bool call_read_result(const void *parameters, bool succeeded, struct spool_event *event);

#define CALL(name) [CUPTI_DRIVER_TRACE_CBID_##name]
