// Finds a program's main loop, of whatever sort, by an allocation that comes once in each of its steps.
#pragma once

#include "trace/follow/follower.h"

// Where an allocation comes from, whatever its thread or stream. With no stack, its size tells it apart.
struct step_marker {
    row_id stack, native_stack, forward_stack, kind;
    uint64_t size;
};

struct loop {
    struct step_marker marker;
    uint64_t steps; // 0 where there is no loop
    bool lasts;     // it runs to nearly the end of the trace
};

struct follower loop_search_start(const struct catalog *catalog, row_id gpu, const bool *relevant);
struct loop loop_search_finish(struct follower follower);

// How many steps the event starts: more than one only in the thin history of a trimmed trace.
uint64_t loop_steps_in(const struct loop *loop, const struct event *event);

// Whether the program's loop can be behind allocations at this site: not so for segments, lazily loaded code,
// what a library makes for itself, or a framework's stock of streams.
bool site_follows_program(const struct catalog *catalog, const struct site *site);
