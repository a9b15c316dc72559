#include "report/timeline.h"

#include "lib/size.h"

static int64_t bin_of(const struct timeline *timeline, int64_t time_us)
{
    return (time_us - timeline->start_us) / timeline->bin_us;
}

void timeline_add(struct timeline *timeline, int64_t time_us, struct level level)
{
    if (!timeline->started)
        *timeline = (struct timeline){.started = true, .start_us = time_us, .end_us = time_us, .bin_us = 1};
    time_us = MAX(time_us, timeline->end_us);
    for (; bin_of(timeline, time_us) >= TIMELINE_BINS; timeline->bin_us *= 2)
        for (size_t i = 0; i < TIMELINE_BINS; i++)
            timeline->bins[i] = i < TIMELINE_BINS / 2
                                    ? level_higher(timeline->bins[2 * i], timeline->bins[2 * i + 1])
                                    : (struct level){0};
    int64_t bin = bin_of(timeline, time_us);
    for (int64_t quiet = bin_of(timeline, timeline->end_us) + 1; quiet <= bin; quiet++)
        timeline->bins[quiet] = timeline->last;
    timeline->bins[bin] = level_higher(timeline->bins[bin], level);
    timeline->last = level;
    timeline->end_us = time_us;
}

struct level timeline_column(const struct timeline *timeline, int column, int columns)
{
    int64_t used = timeline->started ? bin_of(timeline, timeline->end_us) + 1 : 1;
    int64_t first = column * used / columns;
    struct level high = timeline->bins[first];
    for (int64_t bin = first; bin < (column + 1) * used / columns; bin++)
        high = level_higher(high, timeline->bins[bin]);
    return high;
}
