// One GPU's uses of memory that was freed, too short or not yet allocated. This needs `record --access`.
#pragma once

#include "trace/follow/accesses.h"
#include "trace/follow/follower.h"

struct bad_accesses {
    struct access_tracker *tracker;
    struct access *firsts; // of each site, state, grade and allocating line, in their order
    struct access_sort *sorts;
    // The latest use of returned memory. A fault before it is done makes it sure, whatever its grade.
    struct access latest;
    int64_t latest_us;
    bool unfinished, faulted;
};

struct follower bad_accesses_start(struct bad_accesses *accesses, row_id gpu);
// The one that the GPU faulted on, or null.
const struct access *bad_accesses_culprit(const struct bad_accesses *accesses);
void bad_accesses_mark(const struct bad_accesses *accesses, struct marks *marks);
void bad_accesses_free(struct bad_accesses *accesses);
