// What the parts of a trim share.
#pragma once

#include "trace/follow/usage.h"
#include "trace/store/reader.h"
#include "trace/store/writer.h"

struct trim {
    const struct catalog *catalog;
    int64_t cut;    // the last event to be thinned
    int64_t stride; // between evenly spaced moments
    size_t detail;  // how many of a repeating thing may stay
    // Each moment is the state just after an event. At the second sort only the driver's layer stays exact.
    int64_t *moments, *driver_moments;
    struct {
        int64_t key; // an event that stays, whatever else is true
        bool value;
    } * pinned;
    struct usage usage;
    struct thinning result;
};

static inline row_id trim_site(const struct trim *trim, const struct site *site)
{
    return (row_id)(site - trim->catalog->sites);
}

static inline void trim_add(struct trim *trim, struct event event)
{
    arrput(trim->result.added, ((struct event_row){event, trim_site(trim, event.site)}));
}

int trim_compare_events(const void *a, const void *b);

// In this order. The first two choose the moments, and the last fills in the result.
CHECKED bool keep_moments(struct trace *trace, struct trim *trim, struct error *error);
CHECKED bool keep_measurements(struct trace *trace, struct trim *trim, struct error *error);
CHECKED bool rows_choose(struct trace *trace, struct trim *trim, struct error *error);

// pages.c: replaces the maps and unmaps between two moments by their net effect.
void pages_settle(struct trim *trim, const struct event *changes);

// block_extents.c: follows the layout of PyTorch's large blocks, as they hold more than they were asked for.
struct block_extents {
    struct boundary {
        row_id pool;
        uint64_t address;
        int uses;   // as the start of a block or the end of a segment
    } * boundaries; // sorted
};
// For a request, the bytes that its block spans where that is more than its rounded size. Else 0.
uint64_t block_extents_follow(struct block_extents *extents, const struct catalog *catalog,
                              const struct event *event);
