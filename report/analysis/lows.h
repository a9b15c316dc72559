// The least that each source held in each of some equal stretches of a trace. They are gathered before the
// loops are known, and mostly show that nothing rose through a loop, which spares a second pass over it.
#pragma once

#include "trace/follow/call_tree.h"
#include "trace/follow/follower.h"
#include "trace/follow/holdings.h"

struct lows {
    const struct call_tree *tree;
    size_t sources;
    int stretch;           // the one that is under way
    int64_t width;         // of each, in events
    struct holding *held;  // by source; null where the trace is too short to be worth it
    struct holding *least; // by stretch, and then by source
};

// What is sure of the least that a source held from one event up to another.
struct low_bounds {
    struct holding at_least, at_most;
};

struct follower lows_start(struct lows *lows, const struct call_tree *tree, row_id gpu);
// After the last event.
void lows_finish(struct lows *lows);
struct low_bounds lows_between(const struct lows *lows, size_t source, int64_t first, int64_t end);
void lows_free(struct lows *lows);
