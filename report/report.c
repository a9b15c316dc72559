#include "report/report.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/findings/findings.h"
#include "trace/model/failures.h"

// The peak is where the process held the most, and of those moments the one with the most in use.
struct height {
    uint64_t held, requested;
};

struct pass {
    struct report *report;
    const struct report_options *options;
    struct pool_report **pools; // by row_id; null for one that is not reported
    struct level *now;          // by GPU, of all its pools
    struct height *peak;        // by GPU
};

static void list_pools(struct report *report)
{
    const struct catalog *catalog = report->catalog;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        if (!catalog_pool_counts(catalog, id))
            continue;
        const struct pool *pool = &catalog->pools[id];
        ptrdiff_t at = arrlen(report->pools);
        while (at && pool_outranks(pool, &catalog->pools[report->pools[at - 1].pool]))
            at--;
        arrins(report->pools, at, (struct pool_report){.pool = id});
    }
}

static void follow_sizes(struct report *report, const struct event *event)
{
    const struct site *site = event_allocation_site(event);
    struct kind_report *kind = &report->kinds[site->kind];
    holdings_follow(report->at_end, report->catalog, event);
    usage_follow(&report->usage, report->catalog, report->at_end, event);
    if (event->type == EVENT_ALLOCATE) {
        uint64_t *largest = &report->largest[site - report->catalog->sites];
        *largest = MAX(*largest, event->size);
        kind->allocations++;
        kind->live_bytes += event->size;
        kind->peak_bytes = MAX(kind->peak_bytes, kind->live_bytes);
    } else if (event->type == EVENT_COMPLETE) {
        kind->live_bytes -= event->size;
    } else if (event->type == EVENT_DROPPED) {
        kind->allocations += event->address;
    }
}

static void follow_pool(struct pass *pass, struct pool_report *pool, struct level *now,
                        const struct event *event)
{
    const struct catalog *catalog = pass->report->catalog;
    struct level before = pool->timeline.last, level = before;
    level_apply(&level, catalog, event);
    if (event->type == EVENT_SAMPLE)
        pool->own_peak = MAX(pool->own_peak, MIN(event->address, SIZE_LARGEST));
    // What a trace starts with was there all at once.
    if (event->site->restored && pool->timeline.changes <= 1)
        timeline_start(&pool->timeline, event->time_us, level);
    else if (level.requested != before.requested || level.reserved != before.reserved)
        timeline_add(&pool->timeline, event->time_us, level);
    now->requested += level.requested - before.requested;
    now->reserved += level.reserved - before.reserved;
    if (event->type == EVENT_ALLOCATE && event->number == catalog->pools[pool->pool].peak_event)
        pool->at_peak = holders_of_pool(pass->report->at_end, catalog, pool->pool);
}

static void mark(struct moment *moment, const struct event *event)
{
    moment->event = event->number;
    moment->time_us = event->time_us;
}

static void note_failure(struct failure *failure, const struct event *event)
{
    if (failure->cause.site)
        return;
    failure->cause = *event;
    mark(&failure->moment, event);
}

static void follow_failure(struct pass *pass, struct gpu_report *gpu, const struct event *event)
{
    const struct catalog *catalog = pass->report->catalog;
    struct failure *starved = &gpu->starved_call;
    if (event_is_outside_oom(catalog, event))
        note_failure(starved, event);
    else if (event_is_request_oom(catalog, event) && pass->pools[event->site->pool])
        note_failure(&gpu->failed_request, event);
    if (event->type == EVENT_LIBRARY_FAILURE && !event->recovered && starved->cause.site &&
        !starved->report.site && starved->cause.site->library == event->site->library)
        starved->report = *event;
    if (!gpu->stopped && (starved->cause.site || gpu->failed_request.cause.site || event_is_fatal(event))) {
        gpu->stopped = true;
        gpu->failure_phase = phases_path(&gpu->phases);
    }
}

static void follow_phase(struct pass *pass, const struct event *event)
{
    FOR_EACH (gpu, pass->report->gpus)
        if (pass->report->catalog->gpus[gpu->gpu].process == event->site->process)
            phases_follow(&gpu->phases, event, pass->now[gpu->gpu]);
}

static void follow_level(struct gpu_report *gpu, struct level now)
{
    if (now.requested > gpu->pooled.requested)
        gpu->peak_phase = phases_path(&gpu->phases);
    gpu->pooled = level_higher(gpu->pooled, now);
    phases_rise(&gpu->phases, now);
}

static void follow_outside(const struct pass *pass, struct gpu_report *gpu)
{
    int64_t outside = 0;
    FOR_EACH (account, gpu->ledger.accounts)
        outside += pass->pools[account->pool] ? 0 : account->bytes;
    gpu->outside_bytes = MAX(gpu->outside_bytes, (uint64_t)MAX(outside, 0));
}

static bool visit(void *context, const struct event *event)
{
    struct pass *pass = context;
    struct report *report = pass->report;
    const struct site *site = event_allocation_site(event);
    struct gpu_report *gpu = &report->gpus[site->gpu];
    struct level *now = &pass->now[site->gpu];
    struct height *peak = &pass->peak[site->gpu];
    if (!gpu->stopped)
        gpu->stop_us = event->time_us;
    if (event->allocation || event->type == EVENT_DROPPED)
        follow_sizes(report, event);
    else if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        follow_failure(pass, gpu, event);
    else if (event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END)
        follow_phase(pass, event);
    if (pass->pools[site->pool]) {
        follow_pool(pass, pass->pools[site->pool], now, event);
        follow_level(gpu, *now);
    }
    report->has_accesses |= event->type == EVENT_ACCESS;
    ledger_follow(&gpu->ledger, report->catalog, event);
    if (event->type == EVENT_MEASUREMENT)
        follow_outside(pass, gpu);

    struct height height = {gpu->ledger.checks ? gpu->ledger.process_bytes : now->reserved, now->requested};
    if (height.held > peak->held || (height.held == peak->held && height.requested > peak->requested)) {
        *peak = height;
        mark(&gpu->peak, event);
    }
    if (event->number <= pass->options->at_event ||
        (pass->options->at_us && event->time_us <= pass->options->at_us))
        mark(&gpu->chosen, event);
    return true;
}

const struct moment *gpu_report_moment(const struct gpu_report *gpu, const char **name)
{
    const struct moment *request = &gpu->failed_request.moment, *call = &gpu->starved_call.moment;
    const struct moment *failure = request->event > call->event ? request : call;
    *name = gpu->chosen.event ? "chosen moment" : failure->event ? "failure" : "peak";
    return gpu->chosen.event ? &gpu->chosen : failure->event ? failure : &gpu->peak;
}

static void sum_gpus(struct report *report)
{
    // An opaque pool knows of peaks between its samples.
    FOR_EACH (reported, report->pools) {
        const struct pool *pool = &report->catalog->pools[reported->pool];
        report->gpus[pool->gpu].pooled = level_higher(report->gpus[pool->gpu].pooled, pool->peak);
    }
    for (row_id id = 1; id < arrlen(report->gpus); id++) {
        const struct ledger *ledger = &report->gpus[id].ledger;
        report->checked |= ledger->checks != 0;
        phases_finish(&report->gpus[id].phases);
        report->unexplained_bytes = MAX(report->unexplained_bytes, ledger->peak_unexplained_bytes);
    }
}

static bool take_moments(struct trace *trace, struct report *report, struct error *error)
{
    struct moment **wanted = NULL;
    FOR_EACH (gpu, report->gpus) {
        struct moment *moments[] = {&gpu->peak, &gpu->chosen, &gpu->failed_request.moment,
                                    &gpu->starved_call.moment};
        for (size_t i = 0; gpu->gpu && i < COUNT_OF(moments); i++) {
            moments[i]->gpu = gpu->gpu;
            if (moments[i]->event)
                arrput(wanted, moments[i]);
        }
    }
    bool ok = moments_take(trace, wanted, error);
    arrfree(wanted);
    return ok;
}

bool report_build(struct trace *trace, const struct report_options *options, struct report *report,
                  struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    *report = (struct report){.path = trace_path(trace),
                              .catalog = catalog,
                              .at_end = holdings_create(catalog),
                              .largest = heap_zeroed(arrlenu(catalog->sites), sizeof *report->largest)};
    list_pools(report);
    for (row_id id = 0; id < arrlen(catalog->gpus); id++)
        arrput(report->gpus, (struct gpu_report){.gpu = id});
    struct pass pass = {
        .report = report,
        .options = options,
        .pools = heap_zeroed(arrlenu(catalog->pools), sizeof(void *)),
        .now = heap_zeroed(arrlenu(catalog->gpus), sizeof *pass.now),
        .peak = heap_zeroed(arrlenu(catalog->gpus), sizeof *pass.peak),
    };
    FOR_EACH (pool, report->pools)
        pass.pools[pool->pool] = pool;
    usage_start(&report->usage, catalog);
    bool ok = trace_scan(trace, 0, visit, &pass, error);
    usage_finish(&report->usage);
    free(pass.pools);
    free(pass.now);
    free(pass.peak);
    sum_gpus(report);
    return ok && take_moments(trace, report, error) && findings_detect(trace, report, error);
}

void report_free(struct report *report)
{
    FOR_EACH (pool, report->pools)
        arrfree(pool->at_peak);
    FOR_EACH (gpu, report->gpus) {
        ledger_free(&gpu->ledger);
        phases_free(&gpu->phases);
        moment_free(&gpu->peak);
        moment_free(&gpu->chosen);
        moment_free(&gpu->failed_request.moment);
        moment_free(&gpu->starved_call.moment);
    }
    FOR_EACH (finding, report->findings)
        finding_free(finding);
    arrfree(report->pools);
    arrfree(report->gpus);
    arrfree(report->findings);
    usage_free(&report->usage);
    free(report->at_end);
    free(report->largest);
}
