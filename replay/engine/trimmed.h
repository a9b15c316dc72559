// A trimmed trace's older history is thin. The recorded allocator passes over it, and starts from the layout
// that it leaves. Any other is given the requests that are left, so its result is approximate.
#pragma once

#include "trace/model/event.h"

struct engine;

struct thin_history {
    bool passing;
    size_t newest_slot;
    struct event growth; // the latest in the default pool
};

void trimmed_start(struct engine *engine);

// True where the event has gone into the checkpoint, or is of no use. A null one ends the thin history.
bool trimmed_passes_over(struct engine *engine, const struct event *event);
