// Finds the moments and the events that a report would look at.
#include "lib/size.h"
#include "trace/follow/accesses.h"
#include "trace/model/failures.h"
#include "trace/trim/state.h"

enum {
    FAILURES_OF_A_SORT = 4
};

enum failure_sort {
    FAILED_REQUEST,
    FAILED_CALL,
    FAILED_KERNEL,
    FAILURE_SORTS,
};

// A figure's highest value, and where it was first reached. `then` decides a tie.
struct high {
    uint64_t value, then;
    int64_t event;
};

enum measure {
    MEASURE_HELD = KIND_COUNT, // those before it are the live bytes of each kind
    MEASURE_REQUESTED,
    MEASURE_OUTSIDE,
    MEASURE_OTHERS,
    MEASURE_COUNT,
};

struct search {
    struct trim *trim;
    struct gpu_watch {
        struct level level;
        uint64_t kinds[KIND_COUNT], process_bytes;
        struct high highs[MEASURE_COUNT];
        int failures[FAILURE_SORTS];
        size_t graphs;
        bool keeps_captures;
        struct access_tracker *tracker; // null without --access
    } * gpus;
    struct pool_watch {
        struct level level;
        bool counts;
        struct high requested, reserved, sampled;
    } * pools;
    struct site_watch {
        struct high largest;
        bool stale[2]; // it has had a bad access; [1], a sure one
    } * sites;
};

static void reach(struct high *high, uint64_t value, uint64_t then, const struct event *event)
{
    if (value > high->value || (value == high->value && then > high->then))
        *high = (struct high){value, then, event->number};
}

static void keep_moment(struct trim *trim, int64_t event)
{
    arrput(trim->moments, event);
    hmput(trim->pinned, event, true);
}

static void follow_pool(struct search *search, struct gpu_watch *gpu, const struct event *event)
{
    struct pool_watch *pool = &search->pools[event_allocation_site(event)->pool];
    struct level before = pool->level;
    level_apply(&pool->level, search->trim->catalog, event);
    reach(&pool->requested, pool->level.requested, 0, event);
    reach(&pool->reserved, pool->level.reserved, 0, event);
    if (event->type == EVENT_SAMPLE)
        reach(&pool->sampled, event->size, 0, event);
    if (pool->counts) {
        gpu->level.requested += pool->level.requested - before.requested;
        gpu->level.reserved += pool->level.reserved - before.reserved;
    }
}

static void follow_life(struct search *search, struct gpu_watch *gpu, const struct event *event)
{
    enum kind kind = event->allocation->site->kind;
    line_peaks_follow(&search->trim->line_peaks, event);
    if (event->type == EVENT_COMPLETE)
        gpu->kinds[kind] -= event->size;
    if (event->type != EVENT_ALLOCATE)
        return;
    reach(&gpu->highs[kind], gpu->kinds[kind] += event->size, 0, event);
    // A site's first allocation shows where its loop began.
    struct high *largest = &search->sites[trim_site(search->trim, event->site)].largest;
    if (!largest->event)
        hmput(search->trim->pinned, event->number, true);
    reach(largest, event->size, 1, event);
}

static void follow_check(struct search *search, struct gpu_watch *gpu, const struct event *event)
{
    uint64_t used =
        sub_saturating(search->trim->catalog->gpus[event->site->gpu].total_bytes, event->free_bytes);
    gpu->process_bytes = event->size ? event->size : used;
    reach(&gpu->highs[MEASURE_OTHERS], sub_saturating(used, gpu->process_bytes), 0, event);
    // A pool tells of a segment only after the driver has been checked.
    if (!event->site->pool && (!kind_fills_pools(event->site->kind) || event->site->library))
        reach(&gpu->highs[MEASURE_OUTSIDE], sub_saturating(gpu->process_bytes, gpu->level.reserved), 0,
              event);
}

static void follow_failure(struct search *search, struct gpu_watch *gpu, const struct event *event)
{
    const struct catalog *catalog = search->trim->catalog;
    enum failure_sort sort = event_is_fatal(event)                  ? FAILED_KERNEL
                             : event_is_outside_oom(catalog, event) ? FAILED_CALL
                             : event_is_request_oom(catalog, event) ? FAILED_REQUEST
                                                                    : FAILURE_SORTS;
    if (sort != FAILURE_SORTS && !event->recovered && gpu->failures[sort]++ < FAILURES_OF_A_SORT)
        keep_moment(search->trim, event->number);
}

// An access means nothing without the allocation that it met, so only the first bad one at a site stays.
static void follow_accesses(struct search *search, struct gpu_watch *gpu, const struct event *event)
{
    struct trim *trim = search->trim;
    if (event->type == EVENT_GRAPH && (gpu->keeps_captures = gpu->graphs++ < trim->detail))
        keep_moment(trim, event->number);
    if (event->type == EVENT_CAPTURE && gpu->keeps_captures)
        hmput(trim->pinned, event->number, true);
    const struct access *accesses = access_tracker_follow(gpu->tracker, event);
    FOR_EACH (access, accesses) {
        bool *seen = &search->sites[trim_site(trim, access->site)].stale[access->sure];
        if (access->state == ACCESS_FINE || *seen)
            continue;
        *seen = true;
        keep_moment(trim, event->number);
        keep_moment(trim, access->allocation.event);
    }
}

static bool visit(void *context, const struct event *event)
{
    struct search *search = context;
    if (event->number > search->trim->cut)
        return false;
    struct gpu_watch *gpu = &search->gpus[event_allocation_site(event)->gpu];
    follow_pool(search, gpu, event);
    if (event->allocation)
        follow_life(search, gpu, event);
    else if (event->type == EVENT_MEASUREMENT)
        follow_check(search, gpu, event);
    else if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        follow_failure(search, gpu, event);
    reach(&gpu->highs[MEASURE_HELD], gpu->process_bytes ? gpu->process_bytes : gpu->level.reserved,
          gpu->level.requested, event);
    reach(&gpu->highs[MEASURE_REQUESTED], gpu->level.requested, 0, event);
    if (gpu->tracker)
        follow_accesses(search, gpu, event);
    return true;
}

static bool look_for_accesses(void *context, const struct event *event)
{
    struct search *search = context;
    struct gpu_watch *gpu = &search->gpus[event->site->gpu];
    if ((event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE) && !gpu->tracker)
        gpu->tracker = access_tracker_create();
    return event->number < search->trim->cut;
}

static void keep_highs(const struct search *search)
{
    struct trim *trim = search->trim;
    for (ptrdiff_t gpu = 0; gpu < arrlen(trim->catalog->gpus); gpu++)
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            keep_moment(trim, search->gpus[gpu].highs[measure].event);
    for (ptrdiff_t pool = 1; pool < arrlen(trim->catalog->pools); pool++) {
        keep_moment(trim, search->pools[pool].requested.event);
        keep_moment(trim, search->pools[pool].reserved.event);
        keep_moment(trim, search->pools[pool].sampled.event);
    }
    for (ptrdiff_t site = 0; site < arrlen(trim->catalog->sites); site++)
        hmput(trim->pinned, search->sites[site].largest.event, true);
}

bool keep_moments(struct trace *trace, struct trim *trim, struct error *error)
{
    const struct catalog *catalog = trim->catalog;
    struct search search = {.trim = trim,
                            .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *search.gpus),
                            .pools = heap_zeroed(arrlenu(catalog->pools), sizeof *search.pools),
                            .sites = heap_zeroed(arrlenu(catalog->sites), sizeof *search.sites)};
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++)
        search.pools[pool].counts = catalog_pool_counts(catalog, pool);
    bool ok = trace_scan_events(trace, 0, look_for_accesses, &search, error) &&
              trace_scan(trace, 0, visit, &search, error);
    keep_highs(&search);
    for (int64_t event = trim->stride; event < trim->cut; event += trim->stride)
        arrput(trim->moments, event);
    arrput(trim->moments, trim->cut);
    ARRAY_SORT(trim->moments, trim_compare_events);
    for (ptrdiff_t gpu = 0; gpu < arrlen(catalog->gpus); gpu++)
        if (search.gpus[gpu].tracker)
            access_tracker_free(search.gpus[gpu].tracker);
    free(search.gpus);
    free(search.pools);
    free(search.sites);
    return ok;
}
