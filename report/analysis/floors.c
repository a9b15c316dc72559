#include "report/analysis/floors.h"

#include <math.h>

#include "lib/containers.h"
#include "lib/size.h"

// Attention's tensors go with the square of an input's length, so a tensor must outgrow even that.
#define OUTGROWING_POWER 2.5

static uint64_t first_turn(const struct floors *floors, int window)
{
    return (floors->turns - 1) * (uint64_t)window / (uint64_t)MAX(floors->windows - 1, 1);
}

static int64_t start_of(const struct floors *floors, int window)
{
    return window < floors->windows
               ? turn_starts_event(&floors->loop->cycle->starts, first_turn(floors, window))
               : floors->end + 1;
}

void floors_start(struct floors *floors, const struct loop *loop, uint64_t turns, int64_t end, size_t sources)
{
    *floors = (struct floors){loop,
                              turns,
                              -1,
                              (int)MIN(turns, MOST_WINDOWS),
                              .end = end,
                              .count = sources,
                              .sources = heap_zeroed(sources + 1, sizeof *floors->sources)};
    floors->next_start = start_of(floors, 0);
}

bool floors_reach(struct floors *floors, int64_t event, const struct holding *held)
{
    while (event >= floors->next_start) {
        if (floors->window == floors->windows - 1)
            return false;
        floors->window++;
        for (size_t i = 0; i < floors->count; i++)
            floors->sources[i].windows[floors->window] = held[i];
        floors->next_start = start_of(floors, floors->window + 1);
    }
    return true;
}

void floors_follow(struct floors *floors, int32_t source, const struct event *event, struct holding held)
{
    if (floors->window < 0)
        return;
    struct source_floors *own = &floors->sources[source];
    struct holding *floor = &own->windows[floors->window],
                   *made = &own->made[2 * floors->window >= floors->windows - 1];
    if (event->type == EVENT_FREE) {
        *floor = (struct holding){MIN(floor->bytes, held.bytes), MIN(floor->count, held.count)};
        return;
    }
    own->size = own->made[0].count + own->made[1].count == 0 || own->size == event->size ? event->size : 0;
    *made = (struct holding){made->bytes + event->size, made->count + 1};
}

// With many windows one may stand still, as what is kept can come in lumps.
static int windows_to_a_rise(int count)
{
    return count < MOST_WINDOWS - 2 ? 1 : 2;
}

static bool may_rise(const struct floors *floors, const struct lows *lows, size_t source)
{
    struct low_bounds bounds[MOST_WINDOWS];
    bool counts = true, bytes = true;
    for (int i = 1, before = 1 - windows_to_a_rise(floors->windows); i < floors->windows; i++, before++) {
        bounds[i] = lows_between(lows, source, start_of(floors, i), start_of(floors, i + 1));
        counts &= before < 1 || bounds[i].at_most.count > bounds[before].at_least.count;
        bytes &= before < 1 || bounds[i].at_most.bytes > bounds[before].at_least.bytes;
    }
    return counts || bytes;
}

bool floors_may_rise(const struct floors *floors, const struct lows *lows)
{
    for (size_t source = 0; source < floors->count; source++)
        if (may_rise(floors, lows, source))
            return true;
    return false;
}

// The first window may hold the warm-up.
static bool rises_steadily(const uint64_t *values, int count)
{
    int reach = windows_to_a_rise(count), last = count - 1;
    for (int i = count == FEWEST_TELLING_TURNS ? 0 : 1; i + reach <= last; i++)
        if (values[i + reach] <= values[i])
            return false;
    if (count == FEWEST_TELLING_TURNS)
        return true;
    uint64_t gained = sub_saturating(values[last], values[1]), windows = (uint64_t)count - 2;
    uint64_t recent = gained >= 2 * windows ? sub_saturating(values[last], values[last - 1]) * 2
                                            : sub_saturating(values[last], values[last - 2]);
    return gained && recent >= (gained + windows - 1) / windows;
}

// How much larger its allocations were in the loop's second half, as a logarithm; NAN where that is not
// known.
static double swelling(const struct source_floors *source)
{
    const struct holding *early = source->made, *late = source->made + 1;
    if (!early->count || !late->count || early->bytes / early->count < 4 * KIB || !late->bytes)
        return NAN;
    return log((double)late->bytes / (double)late->count / ((double)early->bytes / (double)early->count));
}

// Where the inputs get longer, most of a step's tensors do. A backward pass and an optimizer make many that
// cannot.
static double usual_swelling(const struct floors *floors, const struct site *const *sites)
{
    double *all = NULL;
    for (size_t i = 0; i < floors->count; i++)
        if (!isnan(swelling(&floors->sources[i])) && !sites[i]->backward && !sites[i]->library)
            arrput(all, fabs(swelling(&floors->sources[i])));
    ARRAY_SORT(all, compare_doubles);
    double usual = arrlen(all) > 1 ? all[(arrlen(all) - 1) / 2] : 0;
    arrfree(all);
    return usual;
}

// A result gets larger with its problem where the step makes something far larger that swells alike.
static bool follows_a_larger(const struct floors *floors, const struct source_floors *own)
{
    for (const struct source_floors *other = floors->sources; other < floors->sources + floors->count;
         other++)
        if (fabs(swelling(other) / swelling(own) - 1) < 0.1 &&
            other->made[1].bytes / other->made[1].count / 4 >= own->windows[floors->windows - 1].bytes)
            return true;
    return false;
}

struct growing_source *floors_rising(const struct floors *floors, const struct site *const *sites)
{
    struct growing_source *rising = NULL;
    double usual = usual_swelling(floors, sites);
    int last = floors->windows - 1;
    for (size_t i = 0; i < floors->count; i++) {
        const struct source_floors *source = &floors->sources[i];
        const struct holding *windows = source->windows;
        uint64_t counts[MOST_WINDOWS] = {0}, bytes[MOST_WINDOWS] = {0};
        for (int window = 0; window <= last; window++) {
            counts[window] = windows[window].count;
            bytes[window] = windows[window].bytes;
        }
        bool by_count = rises_steadily(counts, floors->windows);
        bool by_size = !by_count && floors->windows > FEWEST_TELLING_TURNS &&
                       counts[last] == counts[last - 1] && rises_steadily(bytes, floors->windows) &&
                       swelling(source) > OUTGROWING_POWER * usual &&
                       (floors->end != floors->loop->last_event || !follows_a_larger(floors, source));
        // A first piece is often kept as it is, and joined to the next from another stack.
        int warm = by_size && last > 3 ? 2 : 1;
        if (by_count || by_size)
            arrput(rising, ((struct growing_source){sites[i], (int32_t)i, windows[0], windows[last],
                                                    sub_saturating(bytes[last], bytes[0]),
                                                    sub_saturating(bytes[last], bytes[warm]) /
                                                        MAX(floors->turns - 1 - first_turn(floors, warm), 1),
                                                    .by_size = by_size}));
    }
    return rising;
}
