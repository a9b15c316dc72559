// Changes to what a replay is given of a trace: failed attempts to leave out, and requests to go on with
// after the failure that the trace ends at.
#pragma once

#include "trace/follow/attempts.h"

// A made-up request, or the free of any. A recorded one goes by its birth, and a made-up one by a negative
// number.
struct scripted_move {
    const struct site *site; // null for a free
    int64_t id;
    uint64_t size;
};

struct script {
    row_id pool;
    // In their order. What is born in one is asked for at its end, if it is still alive.
    const struct event_range *skipped;
    size_t skipped_count;
    // These take the place of this event and of all that follow.
    int64_t from_event;
    const struct scripted_move *moves;
    size_t move_count;
    uint64_t need; // the most that is live among them
};

struct script_reader {
    const struct script *script;
    const struct catalog *catalog;
    struct follower target;
    struct scripted_block *blocks; // by slot
    size_t *deferred;
    size_t range;
    bool made_up; // it got as far as the moves
};

// An event_visitor that passes the changed events on to the target.
event_visitor script_follow;
void script_reader_free(struct script_reader *reader);
