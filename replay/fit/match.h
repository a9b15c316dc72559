// Pairs the requests of two runs: those of one stack, in their order.
#pragma once

#include "replay/fit/sample.h"
#include "trace/follow/holdings.h"

// The requests of one stack, as a hash map.
struct stack_requests {
    uint64_t key;
    int32_t *requests; // a growing array
    uint64_t largest;
    // When most bytes of them were live. The count leaves out the brief ones.
    struct holding kept;
    int32_t kept_at; // a place in the sample's moves
};

struct stack_requests *stacks_gather(const struct sample *sample);
void stacks_free(struct stack_requests *stacks);

// For each request of `one`, the place of its partner in `other`, or -1. The caller frees the array.
int32_t *match_requests(const struct sample *one, const struct sample *other);
