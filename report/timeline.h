// A pool's highs over time, in fixed space however long the run is.
#pragma once

#include "trace/catalog.h"

enum {
    TIMELINE_BINS = 512
};

struct timeline {
    bool started;
    int64_t start_us, end_us, bin_us;
    struct level bins[TIMELINE_BINS], last;
};

void timeline_add(struct timeline *timeline, int64_t time_us, struct level level);

// The highs in one of `columns` equal parts of the run.
struct level timeline_column(const struct timeline *timeline, int column, int columns);
