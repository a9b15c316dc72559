// Follows the life of the recorded pool, and has the replayed one do likewise: its settings, and when the
// program makes and drops it.
#pragma once

#include "replay/engine/replayed.h"

struct recorded_pool {
    struct replayed_pool *replayed;
    struct level level;
    const char *settings;   // the latest
    enum event_type growth; // how it last grew under those
    bool announced;         // they are a new pool's, which has not shown yet
    bool started;
    bool failed; // settings were refused
    struct error error;
};

// False, in each, where the replay has ended.

// Makes the replayed pool a new, empty one.
bool recorded_renew(struct recorded_pool *recorded, const struct gpumem_strategy *strategy);
// At the first sign of the recorded pool, starts the replayed one.
bool recorded_start(struct recorded_pool *recorded, const struct event *event);
bool recorded_settings(struct recorded_pool *recorded, const struct event *event);
bool recorded_growth(struct recorded_pool *recorded, const struct event *event);
bool recorded_release(struct recorded_pool *recorded, const struct event *event);

void recorded_private_pool(struct recorded_pool *recorded, const struct event *event);
