// The recorded allocator passes over a trace's trimmed history, and starts from the layout that it leaves.
// Any other is given the requests that are left, so its result is approximate.
#pragma once

#include "replay/engine/checkpoint.h"

struct trimmed_history {
    struct recorded_pool *recorded;
    struct checkpoint *checkpoint; // which it builds
    bool passing;
    size_t newest_slot;
    struct event growth; // the latest in the default pool
};

void trimmed_init(struct trimmed_history *history, struct recorded_pool *recorded,
                  struct checkpoint *checkpoint);
// True where the event has gone into the checkpoint, or is of no use.
bool trimmed_passes_over(struct trimmed_history *history, const struct event *event);
// Ends the history, if that is still being passed over.
void trimmed_end(struct trimmed_history *history);
