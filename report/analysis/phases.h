// The phases of a program, as its NVTX ranges name them, and how high one GPU's memory stood in each.
// A range counts for the whole process, since a backward pass runs on other threads than its range.
#pragma once

#include "trace/model/catalog.h"

// The innermost ranges that were open at some moment, from the outside in. Unused places are null.
struct phase_path {
    const char *names[3];
};

struct phase_peak {
    const char *key; // its name
    uint64_t count;
    struct level high;
};

struct phases {
    struct phase_peak *ended; // a hash map
    struct open_range *open;
};

// Takes the begin or end of a range, at a moment when the GPU stands at `now`.
void phases_follow(struct phases *phases, const struct event *event, struct level now);
// Takes any change to the GPU's level.
void phases_rise(struct phases *phases, struct level now);
// Ends the ranges that are still open.
void phases_finish(struct phases *phases);
void phases_free(struct phases *phases);

struct phase_path phases_path(const struct phases *phases);

// "step 3 > backward", as a text of `texts`; null outside all ranges.
const char *phase_path_text(struct phase_path path, struct catalog *texts);

// The highest phases, highest first, as a growing array with names from `texts`.
// Many that differ only in their numbers are one: "step #".
struct phase_peak *phases_highest(const struct phases *phases, struct catalog *texts);
