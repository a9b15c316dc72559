// What `tune` tries.
#pragma once

#include "replay/tune/objection.h"
#include "replay/tune/workload.h"

struct recipe {
    const char *strategy, *config;
    const char *size_key; // of a pool that is taken whole at the start: `tune` finds the size
    bool fixed_size;
    bool variant;      // of the strategy's first recipe: tried only where the framework can use it
    bool needs_limit;  // it does nothing to a pool that has none
    int since_release; // the framework's first release that has it, as 211 for 2.11
};

#define EXPANDABLE_SETTING "expandable_segments:True"

// Ends with a null strategy.
extern const struct recipe recipes[];

// Whatever speaks against a recipe before it has run.
enum objection recipe_objection(const struct workload *workload, const struct recipe *recipe);
