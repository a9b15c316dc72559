#include "report/tune_report.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "report/remedies/table.h"
#include "report/tune_warnings.h"
#include "trace/model/lines.h"

enum {
    MOST_HOLDERS = 4
};

static const struct {
    const char *name, *text;
} objections[] = {
    [OBJECTION_FRAMEWORK] = {"framework", "another library's pool"},
    [OBJECTION_NO_POOL] = {"no-pool", "no pool, so slow"},
    [OBJECTION_MANAGED] = {"managed", "gives no managed memory"},
    [OBJECTION_VERSION] = {"version", "may need a newer PyTorch"},
    [OBJECTION_CONFLICT] = {"conflict", "a known conflict"},
    [OBJECTION_FIXED_SIZE] = {"fixed-size", "cannot grow past the trace's end"},
    [OBJECTION_SMALL_GAIN] = {"small-gain", "gains under 1%"},
    [OBJECTION_MODEL] = {"model-error", "within its model's error"},
    [OBJECTION_ADDRESS_ORDER] = {"address-order", "fits only by luck of addresses"},
    [OBJECTION_OTHER_RANK] = {"other-rank", "another rank runs out"},
    [OBJECTION_BEHIND] = {"behind", "fell behind"},
};

const char *objection_name(enum objection objection)
{
    return objections[objection].name;
}

const char *objection_text(enum objection objection)
{
    return objections[objection].text;
}

struct holder_scan {
    const struct catalog *catalog;
    int64_t until;
    struct holding *holdings;
};

static bool follow_holders(void *context, const struct event *event)
{
    struct holder_scan *scan = context;
    if (event->number < scan->until)
        holdings_follow(scan->holdings, scan->catalog, event);
    return event->number < scan->until;
}

// The request that fails counts too: it may be the one to shrink.
static bool find_holders(struct trace *trace, struct tune_report *report, struct error *error)
{
    const struct workload *workload = &report->tune.workload;
    const struct catalog *catalog = workload->catalog;
    const struct run_result *result = &report->tune.candidates->result;
    const struct pool *pool = &catalog->pools[workload->pool];
    struct event last = {.number = result->failure.event,
                         .site = &catalog->sites[result->failure.site],
                         .size = result->failure.size};
    // What the job holds at its floor must shrink too, where that is more than fits.
    if (!result->failure.recorded && workload->floor_event.number >= last.number)
        last = workload->floor_event;
    struct holder_scan scan = {catalog, last.number, holdings_create(catalog)};
    bool ok = trace_scan(trace, pool->gpu, follow_holders, &scan, error);
    scan.holdings[last.site - catalog->sites].bytes += last.size;
    scan.holdings[last.site - catalog->sites].count++;
    report->holders = held_lines_of_pool(scan.holdings, catalog, workload->pool);
    free(scan.holdings);
    if (arrlen(report->holders) == 1 && !report->holders->line)
        ARRAY_CLEAR(report->holders);
    while (arrlen(report->holders) > MOST_HOLDERS ||
           (arrlen(report->holders) && arrlast(report->holders).holding.bytes < workload->floor / 50))
        (void)arrpop(report->holders);
    return ok;
}

static uint64_t shortfall(const struct tune *tune, const struct candidate *candidate, struct margin margin)
{
    if (!margin.known)
        return 0;
    uint64_t spare =
        candidate_starves(&tune->workload, candidate) ? tune_spare(candidate->result.failure.size) : 0;
    return round_up((uint64_t)-margin.bytes + spare, 2 * MIB);
}

// Tuning follows one pool, and takes what another holds as given.
static row_id find_neighbour(const struct tune *tune, uint64_t shrink)
{
    const struct catalog *catalog = tune->workload.catalog;
    for (row_id id = 1; shrink && !tune->margin.of_limit && id < arrlen(catalog->pools); id++) {
        const struct pool *pool = &catalog->pools[id];
        if (id != tune->workload.pool && pool->gpu == catalog->pools[tune->workload.pool].gpu &&
            catalog_pool_counts(catalog, id) && pool->peak.reserved >= shrink)
            return id;
    }
    return 0;
}

static bool needs_other_pool(const struct candidate *candidate)
{
    return candidate->objection == OBJECTION_FRAMEWORK || candidate->objection == OBJECTION_NO_POOL;
}

// A doubtful setting of the framework's own comes before another pool, or none.
static void find_last_resort(struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    FOR_EACH (candidate, tune->set_aside) {
        bool better =
            !report->last_resort || (needs_other_pool(report->last_resort) && !needs_other_pool(candidate));
        char *lines = better && candidate_fits(candidate)
                          ? remedies_lines(&tune->workload, candidate, tune->capacity)
                          : NULL;
        if (lines) {
            free(report->last_lines);
            report->last_resort = candidate;
            report->last_lines = lines;
        }
    }
}

static bool find_greedy_line(struct trace *trace, struct tune_report *report, struct error *error)
{
    const struct workload *workload = &report->tune.workload;
    row_id gpu = workload->catalog->pools[workload->pool].gpu;
    struct greedy_line *greedy = &report->greedy;
    if (!greedy_line_find(trace, gpu, workload->failure.site ? workload->failure.number : INT64_MAX, greedy,
                          error))
        return false;
    // Any request can happen to be the last that fits, and a line that went on until it failed had measured
    // nothing.
    const struct site *failed = workload->failure.site;
    bool telling = greedy->bytes >= workload->catalog->gpus[gpu].total_bytes / 4 ||
                   greedy->bytes >= greedy->free_before / 20 * 19;
    if (!telling ||
        (greedy->site && failed && failed->pool == greedy->site->pool && failed->line == greedy->site->line))
        *greedy = (struct greedy_line){0};
    uint64_t shrink = shortfall(&report->tune, tune_recorded(&report->tune), report->tune.recorded_margin);
    report->greedy_line_shrink = shrink < greedy->bytes ? shrink : 0;
    return true;
}

static struct line_text name_of(const struct candidate *candidate)
{
    struct line_text name = {""};
    if (candidate->size)
        text_append(name.text, sizeof name.text, "%s of %s",
                    candidate->strategy == &rmm_arena_strategy ? "an arena"
                    : candidate->recipe->fixed_size            ? "a fixed pool"
                                                               : "an initial pool",
                    size_text(candidate->size).text);
    else if (candidate->recipe)
        text_append(name.text, sizeof name.text, "%s",
                    *candidate->config                 ? candidate->config
                    : candidate_is_modelled(candidate) ? "the driver's stream-ordered pool"
                                                       : "the default allocator");
    if (candidate->pool_limit)
        text_append(name.text, sizeof name.text, "%sa cap of %s on the pool", *name.text ? " with " : "",
                    size_text(candidate->pool_limit).text);
    return name;
}

// What the job really reserved, unless that was under other conditions than those that are tuned for.
static uint64_t peak_to_beat(const struct tune *tune, const struct candidate *recorded)
{
    const struct pool *pool = &tune->workload.catalog->pools[tune->workload.pool];
    return tune->workload.hidden_retries && !tune->known.skipped_count
               ? MIN(pool->peak.reserved, recorded->result.peak.reserved)
               : recorded->result.peak.reserved;
}

static char *summarise_change(const struct tune *tune)
{
    const struct candidate *best = tune->candidates, *recorded = tune_recorded(tune);
    uint64_t peak = best->result.peak.reserved;
    const char *about = candidate_is_modelled(best) ? "about " : "";
    if (best->result.failures_passed)
        return heap_format("%s gets past the failure%s", name_of(best).text,
                           tune->judged.move_count > 1 ? ", and through a projection of what was to come"
                                                       : "");
    if (!recorded || !candidate_fits(recorded) || peak_to_beat(tune, recorded) <= peak)
        return heap_format("%s fits, with a peak of %s%s%s", name_of(best).text, about, size_text(peak).text,
                           recorded && !candidate_fits(recorded) ? ", where the recorded settings do not"
                                                                 : "");
    uint64_t before = peak_to_beat(tune, recorded);
    return heap_format("%s lowers the peak from %s to %s%s, by %s (%.1f%%)", name_of(best).text,
                       size_text(before).text, about, size_text(peak).text, size_text(before - peak).text,
                       100.0 * (double)(before - peak) / (double)before);
}

static char *summarise_failure(const struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct catalog *catalog = tune->workload.catalog;
    const struct run_result *result = &tune->candidates->result;
    const struct site *site = &catalog->sites[result->failure.site];
    bool sure = !report->last_resort || needs_other_pool(report->last_resort);
    char verdict[64] = "";
    text_append(verdict, sizeof verdict, "no setting %s%s help", report->neighbour ? "of this pool " : "",
                sure ? "can" : "is sure to");
    if (result->failure.at_start)
        return heap_format("%s: the best needs a pool of %s, and there is no room for that", verdict,
                           size_text(result->failure.size).text);
    if (report->cause && result->failure.recorded && tune->judged.move_count > 1)
        return heap_format("%s: under each, a projection of what was to come still runs out of memory",
                           verdict);
    return heap_format("%s: under the best, %s for %s still fails%s", verdict, site_action(site),
                       size_text(result->failure.size).text, site_suffix(catalog, site).text);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct event_range *)a)->start, ((const struct event_range *)b)->start);
}

// The job is sized as it finally ran, without the attempts that it gave up.
static void skip_attempts(struct tune_report *report, const struct attempts *attempts)
{
    FOR_EACH (range, attempts->ranges)
        if (range->start < attempts->survived_until && range->end != INT64_MAX)
            arrput(report->skipped, *range);
    ARRAY_SORT(report->skipped, by_start);
    struct tune *tune = &report->tune;
    tune->judged.skipped = tune->known.skipped = report->skipped;
    tune->judged.skipped_count = tune->known.skipped_count = arrlenu(report->skipped);
}

// A failed job is tuned by the report's own verdict and projection.
static bool diagnose(struct tune_report *report, struct error *error)
{
    struct tune *tune = &report->tune;
    const struct pool *pool = &trace_catalog(tune->trace)->pools[tune->judged.pool];
    if (!pool->failures && !tune->survived_until)
        return true;
    if (!report_build(tune->trace, &(struct report_options){0}, &report->diagnosis, error))
        return false;
    const struct gpu_report *gpu = &report->diagnosis.gpus[pool->gpu];
    const struct failed_attempt *failed = gpu->attempts.request;
    FOR_EACH (finding, report->diagnosis.findings)
        if (!report->cause && finding->gpu == pool->gpu && finding->of_failed_request &&
            finding->severity == SEVERITY_ERROR)
            report->cause = finding;
    if (failed && report->cause && failed->cause.site->pool == tune->judged.pool) {
        tune->judged = projection_script(&gpu->projection, &gpu->failing_step, true);
        tune->known = projection_script(&gpu->projection, &gpu->failing_step, false);
        tune->favoured = gpu->projection.steps_vary ? remedies_of(pool->framework)->paging : NULL;
    }
    if (!report->cause || (failed && !failed->survived))
        skip_attempts(report, &gpu->attempts);
    return true;
}

// A figure that holds under the recorded settings needs nothing else to be changed.
static void find_shortfall(struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct candidate *best = tune->candidates, *recorded = tune_recorded(tune);
    // Where the judgement rests on a guess at the future, so would any figure.
    if (tune->judged.move_count != tune->known.move_count)
        return;
    bool as_recorded =
        recorded && tune->recorded_margin.known && tune->recorded_margin.of_limit == tune->margin.of_limit;
    report->shrink =
        as_recorded ? shortfall(tune, recorded, tune->recorded_margin) : shortfall(tune, best, tune->margin);
    if (!as_recorded && report->shrink)
        report->shrink_lines = remedies_lines(&tune->workload, best, tune->capacity);
}

static bool build(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                  struct tune_report *report, struct error *error)
{
    struct tune *tune = &report->tune;
    *report = (struct tune_report){0};
    if (!tune_choose(traces, options, tune, error) || !diagnose(report, error) ||
        !tune_run(traces, options, progress, tune, error) || !find_greedy_line(tune->trace, report, error))
        return false;
    const struct candidate *best = tune->candidates;
    if (tune->release_helps)
        report->release_call = remedies_release(tune->workload.catalog, tune->workload.process,
                                                tune->workload.framework, tune->workload.python);
    if (!candidate_fits(best)) {
        report->verdict = TUNE_NO_HELP;
        find_shortfall(report);
        report->neighbour = find_neighbour(tune, shortfall(tune, best, tune->margin));
        find_last_resort(report);
        report->summary = summarise_failure(report);
        if (!find_holders(tune->trace, report, error))
            return false;
    } else if (!tune->workload.catalog->pools[tune->workload.pool].requests && !tune->workload.failure.site) {
        report->verdict = TUNE_KEEP;
        report->summary = heap_copy(
            "nothing can be advised: the trace is one moment with no history, so it cannot show what a setting does to the job");
    } else if (candidate_is_recorded(best)) {
        report->verdict = TUNE_KEEP;
        report->summary =
            heap_format("keep the recorded settings: none is clearly better than their peak of %s",
                        size_text(peak_to_beat(tune, best)).text);
    } else {
        report->verdict = TUNE_CHANGE;
        report->summary = summarise_change(tune);
        report->lines = remedies_lines(&tune->workload, best, tune->capacity);
    }
    return tune_warnings_find(report, error);
}

bool tune_report_build(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                       struct tune_report *report, struct error *error)
{
    if (!build(traces, options, progress, report, error))
        return false;
    const struct catalog *catalog = report->tune.workload.catalog;
    const struct pool *neighbour = &catalog->pools[report->neighbour];
    if (options->pool || !report->neighbour || neighbour->opaque)
        return true;
    // Where one pool starves another, the setting to change may be that of the one that did not fail.
    struct replay_options beside = *options;
    beside.pool = neighbour->name;
    beside.rank = replay_rank_of(catalog, catalog->gpus[neighbour->gpu].process);
    beside.gpu = catalog->gpus[neighbour->gpu].ordinal;
    struct tune_report other;
    bool ok = build(traces, &beside, progress, &other, error);
    bool helps = ok && other.verdict == TUNE_CHANGE;
    tune_report_free(helps ? report : &other);
    if (helps)
        *report = other;
    return ok;
}

void tune_report_free(struct tune_report *report)
{
    tune_free(&report->tune);
    if (report->diagnosis.catalog)
        report_free(&report->diagnosis);
    arrfree(report->skipped);
    free(report->shrink_lines);
    free(report->summary);
    free(report->lines);
    free(report->last_lines);
    arrfree(report->holders);
    FOR_EACH (warning, report->warnings)
        free(*warning);
    arrfree(report->warnings);
}
