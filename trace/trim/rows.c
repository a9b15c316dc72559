// Chooses the rows that stay, once the moments are known.
#include "lib/size.h"
#include "trace/trim/state.h"

// Work often uses a temporary just after its free, and that work may lie beyond the cut.
#define FRINGE 256

struct moments {
    const int64_t *next, *end;
    int64_t last; // the latest that has passed
    struct {
        const struct site *key;
        struct event value;
    } * dropped; // since then
};

struct sieve {
    struct trim *trim;
    struct moments all, driver;
    struct block_extents extents;
    struct lifetime {
        struct allocation allocation; // with no site where the slot is vacant
        uint64_t extent;
    } * live;
    size_t newest_slot;
    struct event *pages; // since the last moment
    // Events that are matched by their key: one that waits for its other half, and the latest of a repeating
    // sort.
    struct match {
        struct match_key {
            uint64_t sort, scope, name;
        } key;
        int64_t value;
    } * open, *latest;
};

static bool pass(struct trim *trim, struct moments *moments, int64_t before)
{
    if (moments->next == moments->end || *moments->next >= before)
        return false;
    while (moments->next < moments->end && *moments->next < before)
        moments->last = *moments->next++;
    for (ptrdiff_t i = 0; i < hmlen(moments->dropped); i++)
        trim_add(trim, moments->dropped[i].value);
    hmfree(moments->dropped);
    return true;
}

static struct moments *moments_of(struct sieve *sieve, const struct site *site)
{
    return site->kind == KIND_REQUEST ? &sieve->all : &sieve->driver;
}

static void keep_matches(struct trim *trim, struct match **matches)
{
    for (ptrdiff_t i = 0; i < hmlen(*matches); i++)
        arrput(trim->result.events, (*matches)[i].value);
    hmfree(*matches);
}

static void advance(struct sieve *sieve, int64_t event)
{
    struct trim *trim = sieve->trim;
    if (pass(trim, &sieve->driver, event)) {
        pages_settle(trim, sieve->pages);
        ARRAY_CLEAR(sieve->pages);
    }
    if (pass(trim, &sieve->all, event))
        keep_matches(trim, &sieve->latest);
}

// The count takes the place of the last allocation in it.
static void count_dropped(struct sieve *sieve, struct event more)
{
    struct moments *moments = moments_of(sieve, more.site);
    struct event sum = hmget(moments->dropped, more.site);
    hmput(moments->dropped, more.site,
          ((struct event){.type = EVENT_DROPPED,
                          .number = MAX(sum.number, more.number),
                          .time_us = MAX(sum.time_us, more.time_us),
                          .site = more.site,
                          .address = sum.address + more.address,
                          .size = MIN(sum.size + more.size, SIZE_LARGEST)}));
}

static void keep_life(struct trim *trim, const struct lifetime *life)
{
    const struct allocation *block = &life->allocation;
    arrput(trim->result.allocations, block->event);
    if (life->extent)
        trim_add(trim, (struct event){.type = EVENT_EXTENT,
                                      .number = block->event,
                                      .time_us = block->time_us,
                                      .site = block->site,
                                      .address = block->address,
                                      .size = life->extent});
}

static void follow_life(struct sieve *sieve, const struct event *event, uint64_t extent)
{
    struct trim *trim = sieve->trim;
    const struct allocation *block = event->allocation;
    if (event->type == EVENT_ALLOCATE) {
        while (arrlenu(sieve->live) <= block->slot)
            arrput(sieve->live, (struct lifetime){0});
        // In history that is thin already, the extent follows as an event.
        bool thin = event->number <= trim->catalog->run.trimmed_event;
        sieve->live[sieve->newest_slot = block->slot] = (struct lifetime){*block, thin ? 0 : extent};
    }
    if (event->type != EVENT_COMPLETE)
        return;
    int64_t moment = moments_of(sieve, block->site)->last;
    if (block->event <= moment || event->number > trim->cut - FRINGE ||
        usage_peak_includes(&trim->usage, event) || hmgeti(trim->pinned, block->event) >= 0)
        keep_life(trim, &sieve->live[block->slot]);
    else
        count_dropped(sieve, (struct event){.number = block->event,
                                            .time_us = block->time_us,
                                            .site = block->site,
                                            .address = 1,
                                            .size = block->size});
    sieve->live[block->slot].allocation.site = NULL;
}

// Both halves go, unless `moment` lies between them.
static void follow_pair(struct sieve *sieve, const struct event *event, enum event_type opener,
                        uint64_t scope, uint64_t name, int64_t moment)
{
    struct match_key key = {opener, scope, name};
    int64_t opened = hmget(sieve->open, key);
    if (opened && (event->type == opener || opened <= moment))
        arrput(sieve->trim->result.events, opened);
    if (event->type == opener) {
        hmput(sieve->open, key, event->number);
        return;
    }
    if (opened <= moment)
        arrput(sieve->trim->result.events, event->number);
    (void)hmdel(sieve->open, key);
}

// The first and the last between two moments stay.
static void follow_repeat(struct sieve *sieve, const struct event *event, uint64_t name)
{
    struct match_key key = {event->type, (uintptr_t)event->site, name};
    if (hmgeti(sieve->latest, key) < 0)
        arrput(sieve->trim->result.events, event->number);
    hmput(sieve->latest, key, event->number);
}

static void follow_event(struct sieve *sieve, const struct event *event)
{
    const struct site *site = event->site;
    switch (event->type) {
    case EVENT_SEGMENT_ALLOCATE:
    case EVENT_SEGMENT_FREE:
        follow_pair(sieve, event, EVENT_SEGMENT_ALLOCATE, (uint64_t)site->pool, event->address,
                    sieve->driver.last);
        break;
    case EVENT_PHASE_BEGIN:
    case EVENT_PHASE_END:
        follow_pair(sieve, event, EVENT_PHASE_BEGIN, (uint64_t)site->process, event->address,
                    sieve->all.last);
        break;
    case EVENT_QUERY:
    case EVENT_ANSWER:
        follow_pair(sieve, event, EVENT_QUERY, (uint64_t)site->thread, (uintptr_t)event->text,
                    sieve->all.last);
        break;
    case EVENT_SEGMENT_MAP:
    case EVENT_SEGMENT_UNMAP:
        arrput(sieve->pages, *event);
        break;
    case EVENT_DROPPED:
        count_dropped(sieve, *event);
        break;
    case EVENT_EXTENT:
        if (sieve->live)
            sieve->live[sieve->newest_slot].extent = event->size;
        break;
    case EVENT_WORK:
    case EVENT_OVERHEAD:
    case EVENT_RESERVE:
        arrput(sieve->trim->result.events, event->number);
        break;
    case EVENT_MEASUREMENT:
    case EVENT_ACCESS:
    case EVENT_CAPTURE:
    case EVENT_GRAPH_LAUNCH:
        if (hmgeti(sieve->trim->pinned, event->number) >= 0)
            arrput(sieve->trim->result.events, event->number);
        break;
    default:
        follow_repeat(sieve, event,
                      event->type == EVENT_GRAPH ? event->address
                                                 : (uintptr_t)event->text + event->recovered);
    }
}

static bool visit(void *context, const struct event *event)
{
    struct sieve *sieve = context;
    if (event->number > sieve->trim->cut)
        return false;
    advance(sieve, event->number);
    uint64_t extent = block_extents_follow(&sieve->extents, sieve->trim->catalog, event);
    if (event->allocation)
        follow_life(sieve, event, extent);
    else
        follow_event(sieve, event);
    return true;
}

bool rows_choose(struct trace *trace, struct trim *trim, struct error *error)
{
    struct sieve sieve = {
        .trim = trim,
        .all = {trim->moments, trim->moments + arrlen(trim->moments)},
        .driver = {trim->driver_moments, trim->driver_moments + arrlen(trim->driver_moments)},
    };
    bool ok = trace_scan(trace, 0, visit, &sieve, error);
    advance(&sieve, INT64_MAX);
    keep_matches(trim, &sieve.open);
    FOR_EACH (life, sieve.live)
        if (life->allocation.site)
            keep_life(trim, life);
    ARRAY_SORT(trim->result.allocations, trim_compare_events);
    ARRAY_SORT(trim->result.events, trim_compare_events);
    arrfree(sieve.extents.boundaries);
    arrfree(sieve.live);
    arrfree(sieve.pages);
    return ok;
}
