// Checks each recorded access against the lifetimes in both layers. Findings and replays share it.
#pragma once

#include "trace/store/reader.h"

enum access_state {
    ACCESS_FINE,
    ACCESS_CACHED,   // freed into a pool and still mapped: it never faults, and corrupts in silence
    ACCESS_RETURNED, // given back to the driver
    ACCESS_OVERRUN,  // a copy runs past the end
    // Used on another stream before its stream-ordered allocation is known to be done. Or a pool has reused
    // its block while work on another stream may still use that: see `overtaken`.
    ACCESS_UNORDERED,
};

// Work that used a request on another stream than the request's own.
struct foreign_work {
    const struct site *site; // null where there is none
    int64_t event, allocation_event;
    const char *kernel;
    const struct site *allocation_site, *free_site; // of that request
};

struct access {
    enum access_state state;
    bool sure;               // else the value may only look like a pointer, or never be used
    const struct site *site; // of the launch or the copy
    int64_t event;
    const char *kernel;
    int parameter; // from 1; 0 for a copy
    struct allocation allocation;
    const struct site *free_site; // null where it is live, or that is not known
    uint64_t offset;              // of the furthest byte known to be touched
    uint64_t tag;
    struct foreign_work overtaken; // on the block's last request, and not waited for
};

struct access_tracker;

struct access_tracker *access_tracker_create(void);
void access_tracker_free(struct access_tracker *tracker);

// Follows one GPU's events. Returns this one's accesses, as a growing array that lasts until the next call.
const struct access *access_tracker_follow(struct access_tracker *tracker, const struct event *event);

// Gives the allocation just followed a value of the caller's, which its accesses will carry.
void access_tracker_tag(struct access_tracker *tracker, uint64_t tag);
