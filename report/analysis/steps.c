#include "report/analysis/steps.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/lines.h"

enum {
    FEWEST_STEPS = 10,
    // With nothing freed, a short loop is more likely a list being built.
    FEWEST_KEEPING_STEPS = 16,
};

struct recurrence {
    struct step_marker key;
    uint64_t count, first, last; // among the allocations that follow the program
    uint64_t freed, freed_by_last;
    uint64_t size;
    bool sizes_vary;
};

struct search {
    const struct catalog *catalog;
    const bool *relevant; // by site
    struct recurrence *recurrences;
    uint64_t total;
    uint64_t last_rare; // the last allocation that is in no loop
};

bool site_follows_program(const struct catalog *catalog, const struct site *site)
{
    if (site->restored || site->kind == KIND_CONTEXT || site->kind == KIND_MODULE ||
        site->kind == KIND_MAPPING || site->kind == KIND_RANGE)
        return false;
    if (kind_is_handle(site->kind))
        return site_makes_handle(site) &&
               !(site->kind == KIND_STREAM && stack_enters(catalog, site->native_stack, "/libc10_cuda."));
    return site->kind && (site_requests(catalog, site) || (!site->pool && !site->library));
}

// How many allocations the event stands for. In a trimmed trace one can stand for many, which were all freed.
static uint64_t births_in(const struct event *event)
{
    return event->type == EVENT_DROPPED ? MIN(event->address, (uint64_t)event->number)
                                        : event->type == EVENT_ALLOCATE;
}

static uint64_t mean_size(const struct event *event)
{
    return event->size / MAX(births_in(event), 1);
}

static struct step_marker origin_of(const struct event *event)
{
    const struct site *site = event_allocation_site(event);
    return (struct step_marker){site->stack, site->native_stack, site->forward_stack, site->kind,
                                site->stack || site->native_stack || site->forward_stack ? 0
                                                                                         : mean_size(event)};
}

uint64_t loop_steps_in(const struct loop *loop, const struct event *event)
{
    if (!births_in(event) || event->site->restored)
        return 0;
    struct step_marker origin = origin_of(event);
    return memcmp(&origin, &loop->marker, sizeof origin) ? 0 : births_in(event);
}

static bool follow(void *context, const struct event *event)
{
    struct search *search = context;
    uint64_t births = births_in(event);
    if ((!births && event->type != EVENT_FREE) ||
        !search->relevant[event_allocation_site(event) - search->catalog->sites])
        return true;
    struct step_marker origin = origin_of(event);
    struct recurrence *seen = hmgetp_null(search->recurrences, origin);
    if (!seen) {
        hmputs(search->recurrences,
               ((struct recurrence){.key = origin, .first = search->total, .size = mean_size(event)}));
        seen = hmgetp(search->recurrences, origin);
    }
    if (event->type == EVENT_FREE) {
        seen->freed++;
        return true;
    }
    seen->freed += event->type == EVENT_DROPPED ? births : 0;
    seen->count += births;
    seen->last = search->total += births;
    seen->freed_by_last = seen->freed;
    seen->sizes_vary |= mean_size(event) != seen->size && !kind_is_handle(event->site->kind);
    return true;
}

// The allocations that its steps cover, the last step included; 0 where it marks no loop.
static uint64_t span_of(const struct search *search, const struct recurrence *seen, bool temporaries)
{
    uint64_t total = search->total;
    uint64_t span = (seen->last - seen->first) * (seen->count + 1) / seen->count;
    if (temporaries)
        return 2 * seen->freed_by_last >= seen->count && seen->count >= FEWEST_STEPS && 2 * span >= total
                   ? span
                   : 0;
    // A program that goes on to something else was building a list, such as a cache for each layer.
    return seen->count >= FEWEST_KEEPING_STEPS && !seen->sizes_vary && seen->last > search->last_rare &&
                   10 * span >= 9 * total
               ? span
               : 0;
}

// Of those that cover about the most, the rarest is in the outermost loop.
static struct loop choose(const struct search *search, bool temporaries)
{
    uint64_t widest = 0;
    for (ptrdiff_t i = 0; i < hmlen(search->recurrences); i++)
        widest = MAX(widest, span_of(search, &search->recurrences[i], temporaries));
    struct loop loop = {0};
    for (ptrdiff_t i = 0; widest && i < hmlen(search->recurrences); i++) {
        const struct recurrence *seen = &search->recurrences[i];
        uint64_t span = span_of(search, seen, temporaries);
        if (5 * span >= 4 * widest && (!loop.steps || seen->count < loop.steps))
            loop = (struct loop){seen->key, seen->count, 10 * (seen->first + span) >= 9 * search->total};
    }
    return loop;
}

struct follower loop_search_start(const struct catalog *catalog, row_id gpu, const bool *relevant)
{
    struct search *search = HEAP_NEW(struct search);
    *search = (struct search){.catalog = catalog, .relevant = relevant};
    return (struct follower){follow, search, gpu};
}

struct loop loop_search_finish(struct follower follower)
{
    struct search search = *(struct search *)follower.state;
    for (ptrdiff_t i = 0; i < hmlen(search.recurrences); i++)
        if (search.recurrences[i].count < FEWEST_STEPS)
            search.last_rare = MAX(search.last_rare, search.recurrences[i].last);
    // What is kept marks the steps only if nothing else does: a cache that fills would end the loop with it.
    struct loop loop = choose(&search, true);
    if (!loop.steps)
        loop = choose(&search, false);
    hmfree(search.recurrences);
    free(follower.state);
    return loop;
}
