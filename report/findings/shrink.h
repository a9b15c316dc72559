// By how much to shrink a job's input, from the labels of one run that failed.
#pragma once

#include "report/findings/findings.h"

struct text_mark {
    const char *key; // the catalog's copy
    uint64_t value;
};

// What goes with the size of the input, up to the request that failed.
struct scaling {
    const struct catalog *catalog;
    const struct event *failure;
    struct text_mark *weight_shapes;
    struct text_mark *modules; // those with parameters, and the last forward pass that came to each
    uint64_t pass;             // from 1
    uint64_t finished;         // the most that scaled in the passes before
    bool in_backward;
    bool *scales; // by slot
    uint64_t live[ROLE_COUNT], most[ROLE_COUNT], scaling, fixed;
    uint64_t largest; // of the requests that scale
    struct {
        uint64_t scaling, fixed;
    } peak; // where most scales; `fixed` leaves out the gradients and the optimizer's state
    uint64_t batch, largest_input;
    uint64_t tokens, widest; // of an input of integers; the most rows of any weight
};

// A finding's `watch` and `forget`, whose evidence is a `struct scaling`.
struct follower shrink_watch(const struct finding_context *context, void *evidence);
void shrink_forget(void *evidence);

// Appends the remedy to a growing array of sentences, where the trace tells and some smaller input would fit.
// `room` is the most that the pool could have had.
void shrink_offer(struct scaling *seen, uint64_t room, char ***fixes);
