// The program's loops on one GPU: those of its cycles whose turns are steps. A model's layers, a backward
// pass and an optimizer's walk over the parameters repeat too, and are not.
#pragma once

#include "trace/follow/cycles.h"
#include "trace/follow/follower.h"

enum {
    // To tell growth from a warm-up.
    FEWEST_TELLING_TURNS = 3
};

// What its user would call one turn.
enum unit {
    UNIT_STEP,
    UNIT_EPOCH,
    UNIT_BATCH,
    UNIT_TOKEN,
    UNIT_GENERATION,
    UNIT_REQUEST,
    UNIT_ATTEMPT,
    UNIT_ROUND, // of an outer loop with no better name
};

// "batch", or "batches"
const char *unit_name(enum unit unit, uint64_t count);

struct loop {
    const struct cycle *cycle;
    const struct loop *outer;
    enum unit unit;
    row_id line; // the user's, at or above the loop's first allocation
    uint64_t turns;
    int64_t last_event; // its last allocation
    struct work work;
};

struct loops {
    row_id gpu;
    struct loop *all; // outer ones first
    struct cycle_search search;
    struct weight_size *weight_sizes;
    uint64_t weights;
    int64_t graph_moved, graph_stopped; // a graph's latest allocation, and its last before a failure
    struct work trimmed_work;
    struct cycle trimmed_cycle;
};

struct follower loops_start(struct loops *loops, const struct call_tree *tree, row_id gpu);
// After the last event.
void loops_finish(struct loops *loops);
// Part of that: gives each its unit.
void loops_name(struct loops *loops);
void loops_free(struct loops *loops);

// Whether its turns call a model or compute gradients.
bool loop_runs_model(const struct loop *loop);
// Whether some loop has enough turns to show growth.
bool loops_tell_growth(const struct loops *loops);
