// The one interface of everything that learns from a trace's events. A follower takes them one at a time and
// in order, so any number share a pass, and it does not matter whether they come from a file or from a
// running job.
#pragma once

#include "trace/store/reader.h"

// Nearly all events are these, so a follower names those that tell it nothing. Once no follower wants any,
// they are not even read.
enum {
    SKIPS_BIRTHS = 1 << EVENT_ALLOCATE,
    SKIPS_FREES = 1 << EVENT_FREE,
    SKIPS_COMPLETIONS = 1 << EVENT_COMPLETE,
    SKIPS_LIVES = SKIPS_BIRTHS | SKIPS_FREES | SKIPS_COMPLETIONS,
};

struct follower {
    event_visitor *follow; // returns false once it wants no more
    void *state;
    row_id gpu; // it gets that GPU's events alone; 0 for all events
    unsigned skips;
};

// Followers get each event in the order in which they were added, those of all events first.
struct followers {
    struct follower **by_gpu;
    size_t active, wanting_lives;
    int64_t last_other; // the last event told that was no part of a life
};

// One with no function is left out.
void followers_add(struct followers *followers, struct follower follower);
// An event_visitor for a `struct followers`.
bool followers_follow(void *followers, const struct event *event);
void followers_free(struct followers *followers);

// One pass over the trace, for as long as any follower wants more. It leaves the set empty.
CHECKED bool followers_pass(struct followers *followers, struct trace *trace, struct error *error);

// What a follower's answer rests on, as growing arrays of event numbers. A trimmed trace keeps it.
struct marks {
    int64_t *moments; // all that was alive just after each
    int64_t *events;  // only the event itself
};
