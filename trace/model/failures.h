// Requests, and calls outside any pool, that failed for want of GPU memory and were not recovered from.
#pragma once

#include "trace/model/catalog.h"

// Whether the event is such a request; and such a call.
bool event_is_request_oom(const struct catalog *catalog, const struct event *event);
bool event_is_outside_oom(const struct catalog *catalog, const struct event *event);

// How much the call needed. Where it never said, that is an assumption.
uint64_t outside_oom_need(const struct event *event);

enum failure_sort {
    FAILED_REQUEST, // to a pool, for want of memory
    FAILED_CALL,    // outside any pool, for want of memory
    FAILED_KERNEL,
    FAILURE_SORTS, // and none of them
};

enum failure_sort failure_sort_of(const struct catalog *catalog, const struct event *event);
