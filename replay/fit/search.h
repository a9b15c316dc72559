// Chooses the size of each run of a command, from the runs so far.
#pragma once

#include "replay/fit/fit.h"

struct search_run {
    uint64_t size;
    bool failed; // for want of memory
    bool leaks;
};

// The arrays are growing ones.
struct search {
    struct fit_question question;
    uint64_t *first_sizes; // the user's, in rising order
    bool confirms;
    struct search_run *runs;
    struct sized_trace *traces; // one for each run
    uint64_t confirmed;         // once the search has ended: its answer, where a run showed that; else 0
};

// `size` is 0 where the search has ended.
CHECKED bool search_next(struct search *search, uint64_t *size, struct error *error);

// The smallest size that ran out of memory, or 0.
uint64_t search_refused(const struct search *search);
// How many runs did not.
int search_good_runs(const struct search *search);
