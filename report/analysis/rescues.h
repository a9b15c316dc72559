// What `record --rescue` did on one GPU.
#pragma once

#include "report/analysis/moment.h"

// The rescues of one call on one line.
struct rescue_group {
    struct event starved, rescue; // the first for which something was freed, else the first
    uint64_t count;
    struct moment moment; // as it starved
};

struct rescues {
    bool asked; // the job was recorded with that option
    struct rescue_group *groups;
    struct event *refusals;
    struct event *open; // starved, and their ends still to come
};

// Takes the three events of a rescue.
void rescues_follow(struct rescues *rescues, const struct event *event);
void rescues_free(struct rescues *rescues);

// The EVENT_RESCUE that says why this failure stood, or null.
const struct event *rescues_refusal(const struct rescues *rescues, const struct event *failure);
