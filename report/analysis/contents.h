// What a pool's live requests are at one moment: by role, by module, one by one, and by holder.
#pragma once

#include "trace/follow/follower.h"

struct module_bytes {
    const char *path, *class;
    uint64_t bytes;
    uint64_t roles[ROLE_COUNT];
};

// Each growing array has the largest first.
struct contents {
    row_id pool;
    int64_t event;
    uint64_t roles[ROLE_COUNT]; // they sum to the pool's live bytes
    struct module_bytes *modules;
    struct allocation *tensors; // only the largest
    // As the nearest walk found them, which may be a little before or after the moment.
    const struct holder_chain **holders;
};

// Fills in a growing array of contents whose pool and event are set. Finish it after the pass.
struct follower contents_start(const struct catalog *catalog, struct contents **wanted);
void contents_finish(struct follower follower);
void contents_free(struct contents *contents);
