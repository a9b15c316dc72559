// A pool's highs through the run, in fixed space however long that is. It advances by the pool's own changes,
// not by time: a job's start-up would otherwise fill most of it.
#pragma once

#include "trace/model/catalog.h"

enum {
    TIMELINE_BINS = 512
};

struct stretch {
    int64_t time_us; // of its start
    struct level high;
};

struct timeline {
    uint64_t changes;
    int halvings; // a bin has two to this power of them
    int64_t end_us;
    struct level last;
    struct stretch bins[TIMELINE_BINS];
};

// Sets the first point, however often it is called.
void timeline_start(struct timeline *timeline, int64_t time_us, struct level level);
void timeline_add(struct timeline *timeline, int64_t time_us, struct level level);

// One of `columns` equal parts of the run.
struct stretch timeline_column(const struct timeline *timeline, int column, int columns);
// The highs from one time to another. After the last change the pool stays as it was.
struct level timeline_between(const struct timeline *timeline, int64_t from_us, int64_t to_us);
