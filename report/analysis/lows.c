#include "report/analysis/lows.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"

enum {
    STRETCHES = 64,
    // Below this, for each site of the trace, they would cost more time and memory than they save.
    FEWEST_EVENTS = 2 * STRETCHES,
};

static struct holding lower(struct holding a, struct holding b)
{
    return (struct holding){MIN(a.bytes, b.bytes), MIN(a.count, b.count)};
}

static struct holding *least_in(const struct lows *lows, int64_t stretch)
{
    return lows->least + (size_t)stretch * lows->sources;
}

static void reach(struct lows *lows, int64_t event)
{
    while (lows->stretch < STRETCHES - 1 && event >= (lows->stretch + 1) * lows->width)
        memcpy(least_in(lows, ++lows->stretch), lows->held, lows->sources * sizeof *lows->held);
}

static bool follow(void *state, const struct event *event)
{
    struct lows *lows = state;
    if (!event->allocation)
        return true;
    reach(lows, event->number);
    int32_t source = call_site_of(lows->tree, event->allocation->site)->source;
    struct holding *held = &lows->held[source], *least = &least_in(lows, lows->stretch)[source];
    if (event->type == EVENT_ALLOCATE) {
        *held = (struct holding){held->bytes + event->size, held->count + 1};
    } else {
        *held = (struct holding){held->bytes - event->size, held->count - 1};
        *least = lower(*least, *held);
    }
    return true;
}

struct follower lows_start(struct lows *lows, const struct call_tree *tree, row_id gpu)
{
    int64_t events = tree->catalog->run.last_event;
    *lows = (struct lows){tree, arrlenu(tree->gpus[gpu].sources) + 1, .width = events / STRETCHES + 1};
    if (events / FEWEST_EVENTS < arrlen(tree->catalog->sites))
        return (struct follower){0};
    lows->held = heap_zeroed(lows->sources, sizeof *lows->held);
    lows->least = heap_zeroed(STRETCHES * lows->sources, sizeof *lows->least);
    return (struct follower){follow, lows, gpu, SKIPS_COMPLETIONS};
}

void lows_finish(struct lows *lows)
{
    if (lows->held)
        reach(lows, INT64_MAX);
}

struct low_bounds lows_between(const struct lows *lows, size_t source, int64_t first, int64_t end)
{
    struct holding most = {UINT64_MAX, UINT64_MAX};
    if (!lows || !lows->held || first < 0 || end <= first || end > STRETCHES * lows->width)
        return (struct low_bounds){.at_most = most};
    struct low_bounds bounds = {most, most};
    for (int64_t stretch = first / lows->width; stretch * lows->width < end; stretch++) {
        struct holding least = least_in(lows, stretch)[source];
        bounds.at_least = lower(bounds.at_least, least);
        if (stretch * lows->width >= first && (stretch + 1) * lows->width <= end)
            bounds.at_most = lower(bounds.at_most, least);
    }
    return bounds;
}

void lows_free(struct lows *lows)
{
    free(lows->held);
    free(lows->least);
}
