// Finds all that repeats on one GPU, from the order in which each thread's allocations move through the call
// tree.
//
// Within one call, a thread leaves a trail of the lines that it has allocated beneath. To come back to a line
// on the trail is to start a new turn of a cycle, and takes the lines since then off it. loops.h says which
// cycles are the program's steps.
#pragma once

#include "trace/follow/call_tree.h"
#include "trace/follow/turn_starts.h"

// A line of the call tree. Below a line that allocates by itself, only sizes tell its allocations apart.
struct call_point {
    int64_t node;
    uint64_t size; // one more than the size; 0 for the line as a whole
};

struct work {
    uint64_t births, frees;
    uint64_t by_activity[ACTIVITY_COUNT];
};

enum {
    EVERY_THREAD = -1
};

// One turn on one thread: the events from `start`, and before `end`.
struct turn {
    int64_t start, end;
    int32_t thread;
    bool first; // of its cycle, so it makes what later ones reuse
};

enum cycle_shape {
    CYCLE_WHOLE,   // every return to its head
    CYCLE_OUTER,   // the returns from one tail alone, since an outer loop may start with the same line
    CYCLE_THREADS, // new threads that start alike
};

struct cycle {
    struct cycle_key {
        struct call_point head, tail;
        int64_t shape;
    } key;
    struct turn_starts starts;
    uint64_t returns, runs, longest_run; // a run is the turns in one call
    uint64_t failed_turns;
    int64_t run_start, longest_turn;
    row_id *body;        // the lines that its returns take off the trail
    struct work work;    // of its complete turns
    struct turn done[2]; // the latest that completed with no failure, the later first
    int32_t thread;
    bool many_threads;
};

struct cycle_search {
    const struct call_tree *tree;
    struct cycle *cycles; // a hash map
    struct trail *trails, *latest;
    row_id *path;
    struct work work;
    // The call or turn that the latest allocation left behind: when it began, and the births before then.
    int64_t left_start;
    uint64_t left_births;
};

// Takes a birth, a free or a failure whose site marks steps. A failure spoils the turns that it is in.
void cycles_follow(struct cycle_search *search, const struct event *event);
void cycles_free(struct cycle_search *search);
// After the last event: how many threads allocated both before this one and after it.
uint64_t cycles_threads_at_work(const struct cycle_search *search, int64_t event);

// A cycle whose turn is under way.
struct open_turn {
    ptrdiff_t cycle;
    struct turn turn;
    struct turn done[2];
    uint64_t number; // of this turn among all the cycle's, from 1
};

// Those of the thread that moved last, outermost first, as a growing array. The thread itself comes last.
struct open_turn *cycles_open_turns(struct cycle_search *search);
