// The little that a writer counts about a running job, to tell when its trace is worth a look.
#pragma once

#include "trace/model/failures.h"

struct pulse {
    int64_t held;      // by all allocations, but for the segments of pools
    int64_t floor;     // the least of that since a reader last set it
    uint64_t failures; // for want of memory, and faults, whether or not they were overcome later
};

static inline void pulse_follow(struct pulse *pulse, const struct catalog *catalog, const struct event *event)
{
    if (!event->allocation) {
        pulse->failures += failure_sort_of(catalog, event) != FAILURE_SORTS;
    } else if (!event->site->pool || site_requests(catalog, event->site)) {
        pulse->held += event->type == EVENT_ALLOCATE ? (int64_t)event->size : -(int64_t)event->size;
        pulse->floor = pulse->held < pulse->floor ? pulse->held : pulse->floor;
    }
}
