// What each line and each kind of memory holds on each GPU, followed through a run.
#pragma once

#include "trace/follow/follower.h"
#include "trace/follow/holdings.h"

struct tally {
    const struct site *site; // of its sites, the one that held the most
    uint64_t site_bytes;
    struct holding now, peak;
    int64_t peak_event; // by count for handles, else by bytes
    uint64_t allocations;
    uint64_t at_peak; // bytes, when the GPU's lines together held the most
    uint64_t peaks_seen;
};

struct usage {
    const struct catalog *catalog;
    struct holding *by_site;
    struct tally *lines;  // of requests, and of the program's own allocations beside a pool
    struct tally *frames; // the same by explaining frame, or by line where there is none
    struct tally *kinds;  // of driver memory and of handles, a library's handles by library
    struct usage_site *sites;
    struct usage_gpu *gpus;
};

struct follower usage_start(struct usage *usage, const struct catalog *catalog);
// After the last event.
void usage_finish(struct usage *usage);
void usage_free(struct usage *usage);

// Whether the allocation that ends here was part of the peak of its line, its frame or its kind. Those peaks
// are too many to be moments, so a trimmed trace keeps only what makes up each.
bool usage_peak_includes(const struct usage *usage, const struct event *completion);
