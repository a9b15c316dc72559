// What `tune` must know of each framework. The lines that its users paste are in report/remedies/.
#pragma once

#include "replay/tune/objection.h"
#include "trace/model/frameworks.h"

// A strategy that a framework can run on.
struct tuning_option {
    const char *strategy;
    enum objection objection;
    bool has_conflicts; // see conflicts.h
};

struct tuning {
    struct tuning_option options[8]; // end with a null strategy
    bool can_cap, can_release;       // its users can limit the pool, and have it release its idle memory
    int oldest_release;              // that we record, as 201 for 2.1
    // Its requests show as another pool's where it asks that one for its largest free block, and as the
    // program's own where one of these variables names the driver's pool.
    bool asks_largest_block;
    const char *backend_variables[3]; // end with null
};

extern const struct tuning tunings[FRAMEWORK_COUNT];

// Null where the framework cannot use that strategy.
const struct tuning_option *tuning_option(enum framework_id framework, const char *strategy);
