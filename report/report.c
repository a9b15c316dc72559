#include "report/report.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/findings/findings.h"
#include "trace/model/failures.h"

struct pass {
    struct report *report;
    const struct report_options *options;
    struct pool_report **pools; // by row_id; null for one that is not reported
    row_id **gpus_of;           // by process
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

static void follow_pool(struct pass *pass, struct pool_report *pool, const struct event *event)
{
    const struct catalog *catalog = pass->report->catalog;
    struct level before = pool->timeline.last, level = pass->report->peaks.pools[pool->pool].now;
    if (event->type == EVENT_SAMPLE)
        pool->own_peak = MAX(pool->own_peak, MIN(event->address, SIZE_LARGEST));
    // What a trace starts with was there all at once.
    if (event->site->restored && pool->timeline.changes <= 1)
        timeline_start(&pool->timeline, event->time_us, level);
    else if (level.requested != before.requested || level.reserved != before.reserved)
        timeline_add(&pool->timeline, event->time_us, level);
    if (event->type == EVENT_ALLOCATE && event->number == catalog->pools[pool->pool].peak_event)
        pool->at_peak = held_lines_of_pool(pass->report->usage.by_site, catalog, pool->pool);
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
    FOR_EACH (gpu, pass->gpus_of[event->site->process])
        phases_follow(&pass->report->gpus[*gpu].phases, event, pass->report->peaks.gpus[*gpu].now);
}

static void follow_level(struct gpu_report *gpu, const struct gpu_peaks *peaks, const struct event *event)
{
    if (peaks->requested.event == event->number)
        gpu->peak_phase = phases_path(&gpu->phases);
    phases_rise(&gpu->phases, peaks->now);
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
    if (!gpu->stopped)
        gpu->stop_us = event->time_us;
    if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        follow_failure(pass, gpu, event);
    else if (event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END)
        follow_phase(pass, event);
    if (pass->pools[site->pool]) {
        follow_pool(pass, pass->pools[site->pool], event);
        follow_level(gpu, &report->peaks.gpus[site->gpu], event);
    }
    report->has_accesses |= event->type == EVENT_ACCESS;
    ledger_follow(&gpu->ledger, report->catalog, event);
    if (event->type == EVENT_MEASUREMENT)
        follow_outside(pass, gpu);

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
    FOR_EACH (gpu, report->gpus) {
        const struct gpu_peaks *peaks = &report->peaks.gpus[gpu->gpu];
        gpu->pooled = (struct level){peaks->requested.value, peaks->reserved.value};
        gpu->peak = (struct moment){.event = peaks->held.event, .time_us = peaks->held.time_us};
    }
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

// Learns what there is to look at: the peaks, the failures and the loops.
static bool first_pass(struct trace *trace, const struct report_options *options, struct report *report,
                       struct error *error)
{
    const struct catalog *catalog = report->catalog;
    struct pass pass = {
        .report = report,
        .options = options,
        .pools = heap_zeroed(arrlenu(catalog->pools), sizeof(void *)),
        .gpus_of = heap_zeroed(arrlenu(catalog->processes), sizeof(void *)),
    };
    FOR_EACH (pool, report->pools)
        pass.pools[pool->pool] = pool;
    bool *relevant = heap_zeroed(arrlenu(catalog->sites), sizeof *relevant);
    FOR_EACH (site, catalog->sites)
        relevant[site - catalog->sites] = site_follows_program(catalog, site);
    struct followers followers = {0};
    struct follower *loop_searches = NULL;
    followers_add(&followers, peaks_start(&report->peaks, catalog));
    followers_add(&followers, usage_start(&report->usage, catalog));
    followers_add(&followers, failures_start(&report->failures, catalog));
    followers_add(&followers, (struct follower){visit, &pass});
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++) {
        arrput(pass.gpus_of[catalog->gpus[gpu].process], gpu);
        arrput(loop_searches, loop_search_start(catalog, gpu, relevant));
        followers_add(&followers, arrlast(loop_searches));
    }
    bool ok = followers_pass(&followers, trace, error);
    usage_finish(&report->usage);
    FOR_EACH (search, loop_searches)
        report->gpus[search->gpu].loop = loop_search_finish(*search);
    sum_gpus(report);
    for (size_t i = 0; i < arrlenu(catalog->processes); i++)
        arrfree(pass.gpus_of[i]);
    arrfree(loop_searches);
    free(relevant);
    free(pass.gpus_of);
    free(pass.pools);
    return ok;
}

static struct moment **wanted_moments(struct report *report)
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
    return wanted;
}

static struct follower start_contents(struct report *report)
{
    struct contents **wanted = NULL;
    FOR_EACH (reported, report->pools) {
        const struct pool *pool = &report->catalog->pools[reported->pool];
        const struct gpu_report *gpu = &report->gpus[pool->gpu];
        const struct moment *moment = gpu_report_moment(gpu, &(const char *){0});
        reported->contents =
            (struct contents){reported->pool, moment == &gpu->peak ? pool->peak_event : moment->event};
        arrput(wanted, &reported->contents);
    }
    struct follower follower = contents_start(report->catalog, wanted);
    arrfree(wanted);
    return follower;
}

// Takes the moments that the first pass chose, and gathers each finding's evidence.
static bool second_pass(struct trace *trace, struct report *report, struct error *error)
{
    struct followers followers = {0};
    struct moment **wanted = wanted_moments(report);
    struct follower moments = moments_start(report->catalog, wanted);
    followers_add(&followers, moments);
    struct follower contents = start_contents(report);
    followers_add(&followers, contents);
    struct finding_context *contexts = findings_start(trace, report, &followers, error);
    bool ok = followers_pass(&followers, trace, error);
    moments_finish(moments);
    contents_finish(contents);
    arrfree(wanted);
    ok = ok && findings_detect(report, contexts);
    findings_end(contexts);
    return ok;
}

bool report_build(struct trace *trace, const struct report_options *options, struct report *report,
                  struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    *report = (struct report){.path = trace_path(trace), .catalog = catalog};
    list_pools(report);
    for (row_id id = 0; id < arrlen(catalog->gpus); id++)
        arrput(report->gpus, (struct gpu_report){.gpu = id});
    FOR_EACH (site, catalog->sites)
        arrput(report->gpus[site->gpu].sites, site);
    return first_pass(trace, options, report, error) && second_pass(trace, report, error);
}

void report_free(struct report *report)
{
    FOR_EACH (pool, report->pools) {
        arrfree(pool->at_peak);
        contents_free(&pool->contents);
    }
    FOR_EACH (gpu, report->gpus) {
        arrfree(gpu->sites);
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
    peaks_free(&report->peaks);
    free(report->failures.gpus);
}
