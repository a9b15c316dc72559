// Whose variable a holder is: that of one running call, or one that outlives the call that made its tensors.
#pragma once

#include "trace/model/catalog.h"

// The entry of a set of threads.
struct seen_thread {
    int32_t key;
};

// Whether the site lies within a call of the function whose variable it is.
bool holder_is_on_stack(const struct catalog *catalog, const struct holder_chain *holder,
                        const struct site *site);
// A variable holds one tensor. So where it has many and no container, as many calls were under way at once.
bool holder_is_in_many_calls(const struct holder_chain *holder);
// How many calls it stands for, on one thread or on several.
uint64_t holder_count_calls(const struct catalog *catalog, const struct holder_chain *holder);
