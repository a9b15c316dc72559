// The least that each source held through each stretch of a loop. Floors ignore whatever comes and goes
// within a step, and what is freed as the program ends.
#pragma once

#include "report/analysis/growth.h"

enum {
    // The last window is the last turn alone, which shows a cache that has only just levelled off.
    MOST_WINDOWS = 9
};

struct source_floors {
    struct holding windows[MOST_WINDOWS];
    struct holding made[2]; // in the first half of the windows, and in the second
    uint64_t size;          // of all its allocations; 0 where they differ
};

struct floors {
    const struct loop *loop;
    uint64_t turns;
    int window, windows; // the first is -1 before the loop
    int64_t next_start, end;
    size_t count;
    struct source_floors *sources;
};

// Over the loop's first `turns` turns, up to the event `end`.
void floors_start(struct floors *floors, const struct loop *loop, uint64_t turns, int64_t end,
                  size_t sources);
// False where the lows show that no source can have risen steadily.
bool floors_may_rise(const struct floors *floors, const struct lows *lows);
// Before each event, with what each source holds. False once the loop is over.
bool floors_reach(struct floors *floors, int64_t event, const struct holding *held);
// After a birth or a free.
void floors_follow(struct floors *floors, int32_t source, const struct event *event, struct holding held);
// The sources that rose steadily and were still rising, as a growing array. `sites` has one for each source.
struct growing_source *floors_rising(const struct floors *floors, const struct site *const *sites);
