// When the turns of a loop started, in fixed space however many there are.
#pragma once

#include <stdint.h>

struct turn_starts {
    uint64_t count;
    uint64_t stride; // of the turns that `samples` has; 0 for 1
    struct turn_start {
        uint64_t turn; // from 0
        int64_t event;
    } * samples;
    int64_t last;
};

void turn_starts_add(struct turn_starts *starts, int64_t event);
// So many came before the first that was added, evenly from this event on.
void turn_starts_prepend(struct turn_starts *starts, uint64_t count, int64_t event);
// Between samples, each of these is an estimate.
int64_t turn_starts_event(const struct turn_starts *starts, uint64_t turn);
// How many had started by this event.
uint64_t turn_starts_by(const struct turn_starts *starts, int64_t event);
