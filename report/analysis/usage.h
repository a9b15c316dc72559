// What each line and each kind of memory holds on each GPU, followed through a run.
#pragma once

#include "report/analysis/holders.h"

struct tally {
    const struct site *site; // of its sites, the one that held the most
    uint64_t site_bytes;
    struct holding now, peak;
    uint64_t allocations;
    uint64_t at_peak; // bytes, when the GPU's lines together held the most
    uint64_t peaks_seen;
};

struct usage {
    struct tally *lines; // of requests, and of the program's own allocations beside a pool
    struct tally *kinds; // of driver memory and of handles, a library's handles by library
    struct usage_site *sites;
    struct usage_gpu *gpus;
};

void usage_start(struct usage *usage, const struct catalog *catalog);
// `holdings` already has the event.
void usage_follow(struct usage *usage, const struct catalog *catalog, const struct holding *holdings,
                  const struct event *event);
// Leaves only `lines` and `kinds`, which usage_free frees.
void usage_finish(struct usage *usage);
void usage_free(struct usage *usage);
