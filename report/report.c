#include "report/report.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "replay/unknowns.h"
#include "report/findings/findings.h"
#include "trace/model/failures.h"

enum {
    MOST_NEIGHBOURS = 8
};

struct pass {
    struct report *report;
    const struct report_options *options;
    struct pool_report **pools; // by row_id; null for one that is not reported
    row_id **gpus_of;           // by process
    struct {
        int64_t key;
        struct phase_path value;
    } * failure_phases; // by event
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

static void follow_phase(struct pass *pass, const struct event *event)
{
    pass->report->suite.has_tests |= event_bounds_test(event);
    FOR_EACH (gpu, pass->gpus_of[event->site->process]) {
        phases_follow(&pass->report->gpus[*gpu].phases, event, pass->report->peaks.gpus[*gpu].now);
        attempts_follow_tests(&pass->report->gpus[*gpu].attempts, event);
    }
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
        outside += pass->pools[account->pool] || account->owner == OWNER_RESERVE ? 0 : account->bytes;
    gpu->outside_bytes = MAX(gpu->outside_bytes, (uint64_t)MAX(outside, 0));
}

static bool visit(void *context, const struct event *event)
{
    struct pass *pass = context;
    struct report *report = pass->report;
    const struct site *site = event_allocation_site(event);
    struct gpu_report *gpu = &report->gpus[site->gpu];
    gpu->stop_us = event->time_us;
    if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        hmput(pass->failure_phases, event->number, phases_path(&gpu->phases));
    else if (event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END)
        follow_phase(pass, event);
    else if (event->type >= EVENT_RESERVE && event->type <= EVENT_RESCUE)
        rescues_follow(&gpu->rescues, event);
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

static const struct failure *fatal_failure(const struct gpu_report *gpu)
{
    const struct failure *last = NULL, *both[] = {&gpu->failed_request, &gpu->starved_call};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a report always has its GPUs
        if (both[i]->attempt && !both[i]->attempt->survived &&
            (!last || both[i]->cause.number > last->cause.number))
            last = both[i];
    return last;
}

const struct moment *gpu_report_moment(const struct gpu_report *gpu, const char **name)
{
    const struct failure *failure = fatal_failure(gpu);
    *name = gpu->chosen.event ? "chosen moment" : failure ? "failure" : "peak";
    return gpu->chosen.event ? &gpu->chosen : failure ? &failure->moment : &gpu->peak;
}

static int latest_first(const void *a, const void *b)
{
    return COMPARE(((const struct moment *)b)->time_us, ((const struct moment *)a)->time_us);
}

// A process leaves no event as it ends, so those that were at work most lately are the likeliest to be there
// still.
static struct moment *list_neighbours(const struct report *report, const struct event *cause)
{
    const struct gpu *gpus = report->catalog->gpus, *own = &gpus[cause->site->gpu];
    struct moment *neighbours = NULL;
    FOR_EACH (other, own->uuid ? report->gpus : NULL)
        if (gpus[other->gpu].uuid == own->uuid && gpus[other->gpu].process != own->process)
            arrput(neighbours, ((struct moment){other->gpu, cause->number, other->stop_us}));
    ARRAY_SORT(neighbours, latest_first);
    if (arrlen(neighbours) > MOST_NEIGHBOURS)
        arrsetlen(neighbours, MOST_NEIGHBOURS);
    return neighbours;
}

static struct failure failure_of(const struct report *report, const struct failed_attempt *attempt)
{
    if (!attempt)
        return (struct failure){0};
    const struct event *cause = &attempt->cause;
    return (struct failure){*cause,
                            attempt->report,
                            attempt,
                            {cause->site->gpu, cause->number, cause->time_us},
                            list_neighbours(report, cause)};
}

static void settle_failures(struct pass *pass, struct gpu_report *gpu)
{
    loops_finish(&gpu->loops);
    lows_finish(&gpu->lows);
    attempts_finish(&gpu->attempts);
    gpu->failed_request = failure_of(pass->report, gpu->attempts.request);
    gpu->starved_call = failure_of(pass->report, gpu->attempts.call);
    const struct gpu_failures *failures = &pass->report->failures.gpus[gpu->gpu];
    const struct failed_attempt *first = attempts_first_fatal(&gpu->attempts);
    const struct failure *last = fatal_failure(gpu);
    int64_t event = failures->fault ? failures->firsts[FAILED_KERNEL][0] : last ? last->cause.number : 0;
    if (last && pass->options->unless_failed)
        gpu->chosen = (struct moment){0};
    gpu->failure_phase = hmget(pass->failure_phases, event);
    gpu->stop_us = first ? first->cause.time_us : failures->fault ? failures->fault_us : gpu->stop_us;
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
        reported->waiting = report->peaks.pools[reported->pool].waiting_at_peak;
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
    struct followers followers = {0};
    followers_add(&followers, peaks_start(&report->peaks, catalog));
    followers_add(&followers, usage_start(&report->usage, catalog));
    followers_add(&followers, failures_start(&report->failures, catalog));
    followers_add(&followers, (struct follower){visit, &pass});
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++) {
        arrput(pass.gpus_of[catalog->gpus[gpu].process], gpu);
        followers_add(&followers, loops_start(&report->gpus[gpu].loops, report->tree, gpu));
        followers_add(&followers, attempts_start(&report->gpus[gpu].attempts, &report->gpus[gpu].loops));
        followers_add(&followers, lows_start(&report->gpus[gpu].lows, report->tree, gpu));
    }
    bool ok = followers_pass(&followers, trace, error);
    usage_finish(&report->usage);
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++)
        settle_failures(&pass, &report->gpus[gpu]);
    sum_gpus(report);
    for (size_t i = 0; i < arrlenu(catalog->processes); i++)
        arrfree(pass.gpus_of[i]);
    hmfree(pass.failure_phases);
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
        FOR_EACH (group, gpu->gpu ? gpu->rescues.groups : NULL)
            arrput(wanted, &group->moment);
        FOR_EACH (neighbour, gpu->failed_request.neighbours)
            arrput(wanted, neighbour);
        FOR_EACH (neighbour, gpu->starved_call.neighbours)
            arrput(wanted, neighbour);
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
        reported->contents = (struct contents){pool->gpu, reported->pool,
                                               moment == &gpu->peak ? pool->peak_event : moment->event};
        arrput(wanted, &reported->contents);
    }
    FOR_EACH (gpu, report->gpus) {
        gpu->at_peak = (struct contents){gpu->gpu, .event = report->peaks.gpus[gpu->gpu].requested.event};
        arrput(wanted, &gpu->at_peak);
    }
    struct follower follower = contents_start(report->tree, &report->module_names, wanted);
    arrfree(wanted);
    return follower;
}

static void project(struct gpu_report *gpu)
{
    growths_finish(&gpu->growths);
    const struct failure *failure = &gpu->failed_request;
    const struct pool_state *state =
        failure->attempt ? moment_pool(&failure->moment, failure->cause.site->pool) : NULL;
    projection_make(&gpu->projection, &gpu->failing_step, &gpu->growths, state ? state->level.reserved : 0);
}

// Takes the moments, the loops and the step that the first pass chose, and gathers each finding's evidence.
static bool second_pass(struct trace *trace, struct report *report, struct error *error)
{
    struct followers followers = {0};
    struct moment **wanted = wanted_moments(report);
    struct follower moments = moments_start(report->catalog, wanted);
    followers_add(&followers, moments);
    struct follower contents = start_contents(report);
    followers_add(&followers, contents);
    followers_add(&followers, suite_start(&report->suite, report->catalog));
    struct gpu_report *gpus = report->gpus + 1, *end = report->gpus + arrlen(report->gpus);
    for (struct gpu_report *gpu = gpus; gpu < end; gpu++) {
        followers_add(&followers, growths_start(&gpu->growths, &gpu->loops, &gpu->attempts, &gpu->lows));
        followers_add(&followers, failing_step_start(&gpu->failing_step, &gpu->attempts));
    }
    struct finding_context *contexts = findings_start(trace, report, &followers, error);
    bool ok = followers_pass(&followers, trace, error);
    moments_finish(moments);
    contents_finish(contents);
    suite_finish(&report->suite);
    arrfree(wanted);
    for (struct gpu_report *gpu = gpus; gpu < end; gpu++)
        project(gpu);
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
    FOR_EACH (fact, catalog->facts)
        report->has_forks |= text_equal(fact->name, FACT_FORKED);
    report->tree = call_tree_create(catalog);
    module_names_init(&report->module_names, catalog);
    for (row_id id = 0; id < arrlen(catalog->gpus); id++)
        arrput(report->gpus, ((struct gpu_report){id, report->tree->gpus[id].sites}));
    return first_pass(trace, options, report, error) && second_pass(trace, report, error) &&
           unknowns_find(trace, 0, &report->unknowns, error);
}

static void failure_free(struct failure *failure)
{
    moment_free(&failure->moment);
    FOR_EACH (neighbour, failure->neighbours)
        moment_free(neighbour);
    arrfree(failure->neighbours);
}

void report_free(struct report *report)
{
    FOR_EACH (pool, report->pools) {
        arrfree(pool->at_peak);
        contents_free(&pool->contents);
    }
    FOR_EACH (gpu, report->gpus) {
        projection_free(&gpu->projection);
        failing_step_free(&gpu->failing_step);
        growths_free(&gpu->growths);
        rescues_free(&gpu->rescues);
        attempts_free(&gpu->attempts);
        loops_free(&gpu->loops);
        lows_free(&gpu->lows);
        ledger_free(&gpu->ledger);
        phases_free(&gpu->phases);
        contents_free(&gpu->at_peak);
        moment_free(&gpu->peak);
        moment_free(&gpu->chosen);
        failure_free(&gpu->failed_request);
        failure_free(&gpu->starved_call);
    }
    FOR_EACH (finding, report->findings)
        finding_free(finding);
    arrfree(report->pools);
    arrfree(report->gpus);
    arrfree(report->findings);
    unknowns_free(&report->unknowns);
    suite_free(&report->suite);
    usage_free(&report->usage);
    peaks_free(&report->peaks);
    call_tree_free(report->tree);
    module_names_free(&report->module_names);
    free(report->failures.gpus);
}
