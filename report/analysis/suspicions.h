// Decides which of the rises that growth.c followed are growth, and in which loop to tell each.
#pragma once

#include "report/analysis/floors.h"
#include "report/analysis/growth.h"

// Growth that a loop showed, while what becomes of it is followed.
struct suspicion {
    struct growth growth;
    uint64_t births_by_end;
    bool sizes_vary;
};

// One source's allocations over the whole run.
struct source_totals {
    struct holding made;
    uint64_t most_live;
};

struct growth_search {
    const struct loops *loops;
    const struct lows *lows;
    const struct call_tree *tree;
    const struct site **sources;
    bool *followed;       // by source
    struct holding *held; // by source
    struct floors *watched;
    struct suspicion *suspicions;
    int64_t failure_event, last_birth;
    uint64_t *at_failure;         // by source
    uint64_t births;              // but for handles, which may trail a loop's last request
    struct garbage *garbage;      // null in a language with no collector
    struct source_totals *totals; // by source
};

// Moves each suspicion's sources into `growths`, or frees them.
void suspicions_judge(struct growth_search *search, struct growths *growths);
