#include "report/analysis/timeline.h"

static struct stretch joined(struct stretch first, struct stretch second)
{
    return (struct stretch){first.time_us, level_higher(first.high, second.high)};
}

void timeline_add(struct timeline *timeline, int64_t time_us, struct level level)
{
    if (timeline->changes >> timeline->halvings == TIMELINE_BINS) {
        for (size_t i = 0; i < TIMELINE_BINS / 2; i++)
            timeline->bins[i] = joined(timeline->bins[2 * i], timeline->bins[2 * i + 1]);
        timeline->halvings++;
    }
    uint64_t bin = timeline->changes >> timeline->halvings;
    struct stretch now = {time_us, level};
    timeline->bins[bin] =
        bin << timeline->halvings == timeline->changes ? now : joined(timeline->bins[bin], now);
    timeline->changes++;
    timeline->last = level;
    timeline->end_us = time_us;
}

void timeline_start(struct timeline *timeline, int64_t time_us, struct level level)
{
    timeline->changes = 0;
    timeline_add(timeline, time_us, level);
}

struct stretch timeline_column(const struct timeline *timeline, int column, int columns)
{
    int used = timeline->changes ? (int)((timeline->changes - 1) >> timeline->halvings) + 1 : 1;
    struct stretch whole = timeline->bins[column * used / columns];
    for (int bin = column * used / columns; bin < (column + 1) * used / columns; bin++)
        whole = joined(whole, timeline->bins[bin]);
    return whole;
}

struct level timeline_between(const struct timeline *timeline, int64_t from_us, int64_t to_us)
{
    struct level high = to_us >= timeline->end_us ? timeline->last : (struct level){0};
    int used = timeline->changes ? (int)((timeline->changes - 1) >> timeline->halvings) + 1 : 0;
    for (int bin = 0; bin < used && timeline->bins[bin].time_us <= to_us; bin++)
        if ((bin + 1 < used ? timeline->bins[bin + 1].time_us : timeline->end_us) >= from_us)
            high = level_higher(high, timeline->bins[bin].high);
    return high;
}
