#include "trace/model/event.h"

#include <cuda.h>

#include "lib/text.h"
#include "trace/model/fatal.h"

static const char *const kind_names[KIND_COUNT] = {
    [KIND_REQUEST] = "request",
    [KIND_PLAIN] = "plain",
    [KIND_PITCHED] = "pitched",
    [KIND_MANAGED] = "managed",
    [KIND_ASYNC] = "async",
    [KIND_GRAPH_NODE] = "graph-node",
    [KIND_ARRAY] = "array",
    [KIND_PHYSICAL] = "physical",
    [KIND_RANGE] = "address-range",
    [KIND_MAPPING] = "mapping",
    [KIND_PINNED] = "pinned",
    [KIND_REGISTERED] = "registered",
    [KIND_IMPORTED] = "imported",
    [KIND_IMPORTED_HANDLE] = "imported-handle",
    [KIND_CONTEXT] = "context",
    [KIND_STREAM] = "stream",
    [KIND_EVENT] = "event",
    [KIND_MODULE] = "module",
    [KIND_GRAPH] = "graph",
    [KIND_GRAPH_EXEC] = "graph-exec",
    [KIND_MEMORY_POOL] = "memory-pool",
    [KIND_HANDLE] = "library-handle",
    [KIND_STACKS] = "stacks",
};

static const char *const event_type_names[EVENT_TYPE_COUNT] = {
    [EVENT_ALLOCATE] = "allocate",
    [EVENT_FREE] = "free",
    [EVENT_COMPLETE] = "complete",
    [EVENT_FAILURE] = "failure",
    [EVENT_SEGMENT_ALLOCATE] = "segment-allocate",
    [EVENT_SEGMENT_FREE] = "segment-free",
    [EVENT_SEGMENT_MAP] = "segment-map",
    [EVENT_SEGMENT_UNMAP] = "segment-unmap",
    [EVENT_EMPTY_CACHE] = "empty-cache",
    [EVENT_RETRY] = "retry",
    [EVENT_LIMIT] = "limit",
    [EVENT_SETTINGS] = "settings",
    [EVENT_MEASUREMENT] = "check",
    [EVENT_EXTENT] = "extent",
    [EVENT_LIBRARY_FAILURE] = "library-failure",
    [EVENT_SETTINGS_ASKED] = "settings-asked",
    [EVENT_QUERY] = "query",
    [EVENT_ANSWER] = "answer",
    [EVENT_OVERHEAD] = "overhead",
    [EVENT_WORK] = "work",
    [EVENT_ACCESS] = "access",
    [EVENT_CAPTURE] = "capture",
    [EVENT_GRAPH] = "graph",
    [EVENT_GRAPH_LAUNCH] = "graph-launch",
    [EVENT_ORDER] = "order",
    [EVENT_PHASE_BEGIN] = "phase-begin",
    [EVENT_PHASE_END] = "phase-end",
    [EVENT_SAMPLE] = "sample",
    [EVENT_DROPPED] = "dropped",
    [EVENT_SIGNAL] = "signal",
    [EVENT_NON_BLOCKING] = "non-blocking",
    [EVENT_FORK] = "fork",
    [EVENT_RESERVE] = "reserve",
    [EVENT_STARVED] = "starved",
    [EVENT_RESCUE] = "rescue",
    [EVENT_PRIVATE_POOL] = "private-pool",
};

const char *kind_name(enum kind kind)
{
    return kind_names[kind];
}

enum kind kind_named(const char *name)
{
    return text_index(name, kind_names, KIND_COUNT);
}

const char *event_type_name(enum event_type type)
{
    return event_type_names[type];
}

enum event_type event_type_named(const char *name)
{
    return text_index(name, event_type_names, EVENT_TYPE_COUNT);
}

int64_t event_segment_change(const struct event *event)
{
    switch (event->type) {
    case EVENT_SEGMENT_ALLOCATE:
    case EVENT_SEGMENT_MAP:
        return (int64_t)event->size;
    case EVENT_SEGMENT_FREE:
    case EVENT_SEGMENT_UNMAP:
        return -(int64_t)event->size;
    default:
        return 0;
    }
}

bool event_out_of_memory(const struct event *event)
{
    return event->type == EVENT_FAILURE && (event->status == 0 || event->status == CUDA_ERROR_OUT_OF_MEMORY);
}

bool event_is_fatal(const struct event *event)
{
    return event->type == EVENT_FAILURE && status_is_fatal(event->status);
}
