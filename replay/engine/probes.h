// Repeats recorded accesses at the replayed addresses of their allocations. It is the strategy that decides
// whether a stale one faults.
#pragma once

#include "replay/engine/replayed.h"

struct probes {
    struct replayed_pool *replayed;
    struct access_tracker *tracker; // null where accesses are not repeated
    struct probe_target *targets;   // each request's, by its tag less one
};

void probes_init(struct probes *probes, struct replayed_pool *replayed);
void probes_free(struct probes *probes);

// Follows any event on the GPU, before the pool does. False where the replay has ended.
bool probes_follow(struct probes *probes, const struct event *event);
// The request just followed was served so.
void probes_note_grant(struct probes *probes, struct gpumem_grant grant);
