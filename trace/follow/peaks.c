#include "trace/follow/peaks.h"

#include "lib/containers.h"
#include "lib/size.h"

static void reach(struct high *high, uint64_t value, uint64_t then, const struct event *event)
{
    if (value > high->value || (value == high->value && then > high->then))
        *high = (struct high){value, then, event->number, event->time_us};
}

static void follow_pool(struct peaks *peaks, struct gpu_peaks *gpu, const struct event *event)
{
    struct pool_peaks *pool = &peaks->pools[event_allocation_site(event)->pool];
    struct level before = pool->now;
    level_apply(&pool->now, peaks->catalog, event);
    waiting_apply(&pool->waiting, peaks->catalog, event);
    if (pool->now.requested > pool->requested.value)
        pool->waiting_at_peak = pool->waiting;
    reach(&pool->requested, pool->now.requested, 0, event);
    reach(&pool->reserved, pool->now.reserved, 0, event);
    if (event->type == EVENT_SAMPLE)
        reach(&pool->sampled, event->size, 0, event);
    if (!pool->counts)
        return;
    gpu->now.requested += pool->now.requested - before.requested;
    gpu->now.reserved += pool->now.reserved - before.reserved;
    reach(&gpu->requested, gpu->now.requested, 0, event);
    reach(&gpu->reserved, gpu->now.reserved, 0, event);
}

static void follow_sizes(struct peaks *peaks, const struct event *event)
{
    struct kind_peaks *kind = &peaks->kinds[event_allocation_site(event)->kind];
    if (event->type == EVENT_ALLOCATE) {
        struct site_peaks *site = &peaks->sites[event->site - peaks->catalog->sites];
        site->first_event = site->first_event ? site->first_event : event->number;
        reach(&site->largest, event->size, 1, event);
        kind->allocations++;
        reach(&kind->live, kind->live_bytes += event->size, 0, event);
    } else if (event->type == EVENT_COMPLETE) {
        kind->live_bytes -= event->size;
    } else if (event->type == EVENT_DROPPED) {
        kind->allocations += event->address;
    }
}

static void follow_measurement(struct gpu_peaks *gpu, uint64_t total_bytes, const struct event *event)
{
    if (!event->size && event->free_bytes > total_bytes)
        return;
    uint64_t used = sub_saturating(total_bytes, event->free_bytes);
    gpu->measured = true;
    gpu->process_bytes = event->size ? event->size : used;
    reach(&gpu->others, sub_saturating(used, gpu->process_bytes), 0, event);
    // A pool tells of a segment only after the driver has been measured.
    if (!event->site->pool && (!kind_fills_pools(event->site->kind) || event->site->library))
        reach(&gpu->outside, sub_saturating(gpu->process_bytes, gpu->now.reserved), 0, event);
}

static bool follow(void *state, const struct event *event)
{
    struct peaks *peaks = state;
    row_id id = event_allocation_site(event)->gpu;
    struct gpu_peaks *gpu = &peaks->gpus[id];
    follow_pool(peaks, gpu, event);
    follow_sizes(peaks, event);
    if (event->type == EVENT_MEASUREMENT)
        follow_measurement(gpu, peaks->catalog->gpus[id].total_bytes, event);
    reach(&gpu->held, gpu->measured ? gpu->process_bytes : gpu->now.reserved, gpu->now.requested, event);
    return true;
}

struct follower peaks_start(struct peaks *peaks, const struct catalog *catalog)
{
    *peaks = (struct peaks){.catalog = catalog,
                            .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *peaks->gpus),
                            .pools = heap_zeroed(arrlenu(catalog->pools), sizeof *peaks->pools),
                            .sites = heap_zeroed(arrlenu(catalog->sites), sizeof *peaks->sites)};
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++)
        peaks->pools[pool].counts = catalog_pool_counts(catalog, pool);
    return (struct follower){follow, peaks};
}

static void mark_highs(struct marks *marks, const struct high *highs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        arrput(marks->moments, highs[i].event);
}

void peaks_mark(const struct peaks *peaks, struct marks *marks)
{
    const struct catalog *catalog = peaks->catalog;
    for (const struct gpu_peaks *gpu = peaks->gpus; gpu < peaks->gpus + arrlen(catalog->gpus); gpu++)
        mark_highs(marks,
                   (struct high[]){gpu->held, gpu->requested, gpu->reserved, gpu->outside, gpu->others}, 5);
    for (const struct pool_peaks *pool = peaks->pools + 1; pool < peaks->pools + arrlen(catalog->pools);
         pool++)
        mark_highs(marks, (struct high[]){pool->requested, pool->reserved, pool->sampled}, 3);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        mark_highs(marks, &peaks->kinds[kind].live, 1);
    // A site's first allocation shows where its loop began.
    for (const struct site_peaks *site = peaks->sites; site < peaks->sites + arrlen(catalog->sites); site++) {
        arrput(marks->events, site->first_event);
        arrput(marks->events, site->largest.event);
    }
}

void peaks_free(struct peaks *peaks)
{
    free(peaks->gpus);
    free(peaks->pools);
    free(peaks->sites);
}
