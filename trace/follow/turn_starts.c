#include "trace/follow/turn_starts.h"

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_SAMPLES = 128
};

void turn_starts_add(struct turn_starts *starts, int64_t event)
{
    if (arrlen(starts->samples) == MOST_SAMPLES) {
        for (size_t i = 0; i < MOST_SAMPLES / 2; i++)
            starts->samples[i] = starts->samples[2 * i];
        arrsetlen(starts->samples, MOST_SAMPLES / 2);
        starts->stride = 2 * MAX(starts->stride, 1);
    }
    // A thread's first turn is known as one only at its second, by when another thread may have started more.
    starts->last = MAX(starts->last, event);
    if (starts->count % MAX(starts->stride, 1) == 0)
        arrput(starts->samples, ((struct turn_start){starts->count, starts->last}));
    starts->count++;
}

void turn_starts_prepend(struct turn_starts *starts, uint64_t count, int64_t event)
{
    FOR_EACH (sample, starts->samples)
        sample->turn += count;
    starts->count += count;
    arrins(starts->samples, 0, ((struct turn_start){0, event}));
}

int64_t turn_starts_event(const struct turn_starts *starts, uint64_t turn)
{
    struct turn_start below = starts->samples[0], above = {starts->count - 1, starts->last};
    FOR_EACH (sample, starts->samples) {
        if (sample->turn > turn) {
            above = *sample;
            break;
        }
        below = *sample;
    }
    if (turn >= above.turn)
        return above.event;
    double share = (double)(turn - below.turn) / (double)(above.turn - below.turn);
    return below.event + (int64_t)((double)(above.event - below.event) * share);
}

uint64_t turn_starts_by(const struct turn_starts *starts, int64_t event)
{
    uint64_t low = 0, high = starts->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (turn_starts_event(starts, middle) <= event)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
