#include "report/fit_report.h"

#include <inttypes.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/recipes.h"
#include "replay/unknowns.h"
#include "report/fit_shares.h"
#include "report/remedies/table.h"
#include "report/report.h"

#define UNSEEN(report, ...) arrput((report)->unseen, heap_format(__VA_ARGS__))

struct builder {
    const struct search *search;
    struct fit fit;
    struct fit_question question;
    struct fit_report *report;
    struct error *error;
};

bool fit_find_leak(struct trace *trace, struct finding *leak, struct error *error)
{
    struct report report;
    bool ok = report_build(trace, &(struct report_options){0}, &report, error);
    FOR_EACH (finding, ok ? report.findings : NULL)
        if (!leak->kind && text_equal(finding->kind, "leak") && finding->severity != SEVERITY_NOTE)
            *leak = finding_copy(finding);
    report_free(&report);
    return ok;
}

static int lowest_first(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// One workspace more or less can cost a whole segment, and small runs do not show them all. So the reserved
// peak is the upper quartile over many outlooks. A size that does not fit is shown as it would be with no
// bound.
static bool predict_point(struct builder *builder, uint64_t size, bool thorough, struct fit_point *point)
{
    struct fit_question question = builder->question;
    struct prediction likely, prediction;
    if (!fit_predict(&builder->fit, &question, size, &likely, builder->error))
        return false;
    *point =
        (struct fit_point){size, {model_peak_bytes(likely.model, size)}, .fits = prediction_fits(&likely)};
    if (!point->fits)
        question.conditions = (struct fit_conditions){CAPACITY_UNLIMITED, CAPACITY_UNLIMITED};
    const struct workload *workload = &likely.model->base->workload;
    bool replays = point->fits || !pool_is_sized_once(&workload->catalog->pools[workload->pool]);
    enum outlook end = thorough && !model_is_exact(likely.model) ? OUTLOOK_END : OUTLOOK_DRAWN;
    uint64_t peaks[OUTLOOK_END - OUTLOOK_HOPEFUL] = {point->peak.requested};
    size_t count = 0;
    for (question.conditions.outlook = OUTLOOK_HOPEFUL; replays && question.conditions.outlook < end;
         question.conditions.outlook++) {
        if (!fit_predict(&builder->fit, &question, size, &prediction, builder->error))
            return false;
        if (prediction_fits(&prediction))
            peaks[count++] = prediction.result.peak.reserved;
    }
    // A pool that has a size of its own would need at least its requests.
    count = MAX(count, 1);
    qsort(peaks, count, sizeof *peaks, lowest_first);
    point->least_reserved = peaks[0];
    point->peak.reserved = peaks[count * 3 / 4];
    point->most_reserved = peaks[count - 1];
    return true;
}

static int by_size(const void *a, const void *b)
{
    return COMPARE(((const struct fit_point *)a)->size, ((const struct fit_point *)b)->size);
}

static bool add_point(struct builder *builder, uint64_t size)
{
    struct fit_report *report = builder->report;
    FOR_EACH (point, report->chart)
        if (point->size == size)
            return true;
    if (!size)
        return true;
    if (size == report->predicted.size)
        arrput(report->chart, report->predicted);
    else if (!predict_point(builder, size, false, arraddnptr(report->chart, 1)))
        return false;
    arrlast(report->chart).fits &= !builder->question.below || size < builder->question.below;
    return true;
}

static const struct series *series_of(const struct fit *fit, const struct model *model)
{
    FOR_EACH (series, fit->pools)
        FOR_EACH (each, series->models)
            if (each == model)
                return series;
    return fit->pools;
}

static bool draw_chart(struct builder *builder, const struct series *series)
{
    struct fit_report *report = builder->report;
    uint64_t ran = 0, half = round_down(report->range.likely / 2, builder->question.multiple);
    FOR_EACH (sample, series->samples) {
        if (sample->failed)
            continue;
        struct prediction again;
        if (!fit_predict(&builder->fit, &builder->question, sample->size, &again, builder->error))
            return false;
        bool fits = sample->size == report->range.likely || prediction_fits(&again);
        struct level peak = sample->workload.catalog->pools[sample->workload.pool].peak;
        arrput(report->chart,
               ((struct fit_point){sample->size, peak, true, fits, peak.reserved, peak.reserved}));
        ran = sample->size < report->range.likely ? sample->size : ran;
    }
    bool ok = add_point(builder, half > ran + ran / 2 ? half : 0) &&
              add_point(builder, report->range.likely) && add_point(builder, report->next) &&
              add_point(builder, report->predicted.size);
    ARRAY_SORT(report->chart, by_size);
    return ok;
}

static char *describe_obstacle(const struct builder *builder, const struct prediction *next)
{
    const struct run_result *result = &next->result;
    const struct catalog *catalog = next->model->base->workload.catalog;
    const struct site *site = &catalog->sites[result->failure.site];
    if (prediction_fits(next))
        return builder->question.below
                   ? heap_format("is too close to call, and a run at %" PRIu64 " ran out of memory",
                                 builder->question.below)
                   : heap_format("may just fit too, but was not run");
    if (result->failure.at_start)
        return heap_format("has no room for its pool of %s", size_text(result->failure.size).text);
    return heap_format("runs out in %s for %s%s", site_action(site), size_text(result->failure.size).text,
                       site_suffix(catalog, site).text);
}

// The first of equal settings is the plainest. A gain of 1% is not worth a change.
static bool find_better_setting(struct builder *builder, const struct workload *workload, uint64_t capacity)
{
    struct fit_report *report = builder->report;
    for (const struct recipe *recipe = recipes; recipe->strategy; recipe++) {
        struct candidate candidate = {recipe};
        if (!strategy_named(recipe->strategy, &candidate.strategy, builder->error))
            return false;
        if (recipe->size_key || candidate_is_modelled(&candidate) || recipe_objection(workload, recipe))
            continue;
        struct fit_question question = builder->question;
        question.framework = workload->framework;
        question.conditions.strategy = candidate.strategy;
        question.conditions.config = recipe->config;
        question.below = 0;
        uint64_t best = MAX(report->better, report->range.high);
        uint64_t size = round_up(best + best / 100 + 1, question.multiple);
        struct prediction prediction;
        if (!fit_predict(&builder->fit, &question, size, &prediction, builder->error))
            return false;
        text_append(candidate.config, sizeof candidate.config, "%s", recipe->config);
        char *lines = prediction_fits(&prediction) ? remedies_lines(workload, &candidate, capacity) : NULL;
        if (!lines)
            continue;
        free(report->better_lines);
        report->better_lines = lines;
        if (!fit_largest(&builder->fit, &question, size, &report->better, builder->error))
            return false;
    }
    return true;
}

static void list_unseen(const struct builder *builder, const struct sample *base)
{
    struct fit_report *report = builder->report;
    UNSEEN(
        report,
        "whatever comes after the recorded steps: an evaluation, a later and longer batch, or slow growth");
    if (base->abridged)
        UNSEEN(report, "the requests after the first %s of the run at size %" PRIu64,
               count_text(MOST_SAMPLED_REQUESTS).text, base->size);
    if (!base->workload.outside_known)
        UNSEEN(report,
               "the memory outside the pool, which the trace lacks: take about 1 GiB off --capacity for it");
    if (base->restores)
        UNSEEN(report, "the job's start, since the trace begins with memory in use");
    if (!catalog_complete(base->workload.catalog))
        UNSEEN(report, "the events that the run at size %" PRIu64 " lost", base->size);
    if (builder->search->runs && builder->search->confirms && report->range.likely > report->range.here)
        UNSEEN(report, "a run at that size, since this GPU has room only for %" PRIu64, report->range.here);
}

static bool explain(struct builder *builder, uint64_t predict)
{
    struct fit_report *report = builder->report;
    bool bounded = report->verdict != FIT_UNBOUNDED;
    report->next = bounded ? report->range.likely + builder->question.multiple : 0;
    struct prediction next;
    if (!fit_predict(&builder->fit, &builder->question, bounded ? report->next : predict, &next,
                     builder->error))
        return false;
    const struct sample *base = next.model->base;
    report->catalog = base->workload.catalog;
    report->pool = base->workload.pool;
    report->capacity = next.result.capacity < CAPACITY_UNLIMITED ? next.result.capacity : 0;
    report->pool_limit = next.result.limit < CAPACITY_UNLIMITED ? next.result.limit : 0;
    fit_describe_law(next.model, report->range.likely ? report->range.likely : next.size, report);
    list_unseen(builder, base);
    if (!unknowns_find(base->trace, report->pool, &report->warnings, builder->error))
        return false;
    if (bounded) {
        report->obstacle = describe_obstacle(builder, &next);
        fit_describe_next(next.model, report);
    }
    predict = predict ? predict : report->range.likely;
    return (!predict || predict_point(builder, predict, true, &report->predicted)) &&
           draw_chart(builder, series_of(&builder->fit, next.model)) &&
           (!bounded || find_better_setting(builder, &base->workload, next.result.capacity));
}

static bool refuse_idle_size(const struct builder *builder)
{
    const struct sample *samples = builder->fit.pools->samples;
    return FAIL(builder->error,
                "the size changes nothing: the job's peak is %s at size %" PRIu64 ", and %s at size %" PRIu64
                "; see that the size reaches its batch or its length",
                size_text(samples->workload.floor).text, samples->size,
                size_text(arrlast(samples).workload.floor).text, arrlast(samples).size);
}

static bool find_answer(struct builder *builder, uint64_t predict)
{
    struct fit_report *report = builder->report;
    struct prediction smallest;
    if (!builder->fit.responds)
        return refuse_idle_size(builder);
    if (!fit_predict(&builder->fit, &builder->question, builder->question.multiple, &smallest,
                     builder->error))
        return false;
    if (MIN(smallest.result.capacity, smallest.result.limit) >= CAPACITY_UNLIMITED) {
        report->verdict = FIT_UNBOUNDED;
        return predict ||
               FAIL(builder->error, "%s does not say how large the GPU was: give --capacity or --pool-limit",
                    trace_path(smallest.model->base->trace));
    }
    if (!fit_range(&builder->fit, &builder->question, &report->range, builder->error))
        return false;
    if (report->range.likely + builder->question.multiple > FIT_SIZE_LIMIT)
        return refuse_idle_size(builder);
    if (report->confirmed) {
        report->range.low = report->range.likely = builder->search->confirmed;
        report->range.high = MAX(report->range.high, report->range.likely);
    }
    return true;
}

static char *summarise(const struct fit_report *report)
{
    const struct size_range *range = &report->range;
    switch (report->verdict) {
    case FIT_UNBOUNDED:
        return heap_format("at size %" PRIu64 " the job reserves %s", report->predicted.size,
                           size_text(report->predicted.peak.reserved).text);
    case FIT_LEAKS:
        return heap_format("no size is safe, since the job leaks");
    case FIT_NONE:
        return heap_format("no size fits, not even %" PRIu64, report->next);
    default:
        break;
    }
    char doubt[96] = "";
    if (range->low != range->high)
        text_append(doubt, sizeof doubt, "; it may be from %" PRIu64 " to %" PRIu64, range->low, range->high);
    return heap_format("the largest size that fits is %" PRIu64 " (%s%s)", range->likely,
                       report->confirmed ? "confirmed by a run" : "predicted",
                       report->confirmed ? "" : doubt);
}

bool fit_report_build(const struct search *search, uint64_t predict, struct fit_report *report,
                      struct error *error)
{
    *report = (struct fit_report){.confirmed = search->confirmed, .runs = arrlenu(search->runs)};
    struct builder builder = {search, .question = search->question, report, error};
    builder.question.below = search_refused(search);
    bool ok = true;
    FOR_EACH (run, search->traces)
        ok = ok && (report->leak.kind || fit_find_leak(run->trace, &report->leak, error));
    if (search->runs && search_good_runs(search) < 2) {
        report->range = (struct size_range){search->confirmed, search->confirmed, search->confirmed};
        report->next = builder.question.below;
        report->obstacle = heap_copy("ran out of memory");
    } else {
        ok = ok && fit_open(search->traces, &builder.fit, error) && find_answer(&builder, predict) &&
             explain(&builder, predict);
    }
    if (report->verdict != FIT_UNBOUNDED)
        report->verdict = report->leak.kind ? FIT_LEAKS : report->range.likely ? FIT_FOUND : FIT_NONE;
    report->confirmed &= report->verdict == FIT_FOUND;
    report->summary = summarise(report);
    fit_close(&builder.fit);
    return ok;
}

void fit_report_free(struct fit_report *report)
{
    free(report->summary);
    free(report->obstacle);
    free(report->better_lines);
    arrfree(report->chart);
    fit_shares_free(report->shares);
    finding_free(&report->leak);
    FOR_EACH (sentence, report->unseen)
        free(*sentence);
    arrfree(report->unseen);
    unknowns_free(&report->warnings);
}
