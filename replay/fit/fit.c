#include "replay/fit/fit.h"

#include <inttypes.h>
#include <math.h>

#include "lib/containers.h"
#include "replay/fit/identity.h"
#include "replay/fit/match.h"

enum {
    MOST_PROBES = 24
};

// One pool of one run.
struct member {
    struct trace *trace;
    row_id pool;
    enum framework_id framework;
    int rank, ordinal;
    ptrdiff_t order;
};

static int in_job_order(const void *a, const void *b)
{
    const struct member *one = a, *two = b;
    int order = COMPARE(one->framework, two->framework);
    order = order ? order : COMPARE(one->rank, two->rank);
    order = order ? order : COMPARE(one->ordinal, two->ordinal);
    return order ? order : COMPARE(one->order, two->order);
}

static struct member *members_at(const struct sized_trace *traces, uint64_t size)
{
    struct member *members = NULL;
    FOR_EACH (run, traces) {
        const struct catalog *catalog = trace_catalog(run->trace);
        for (row_id id = 1; run->size == size && id < arrlen(catalog->pools); id++) {
            const struct gpu *gpu = &catalog->gpus[catalog->pools[id].gpu];
            struct member member = {run->trace,
                                    id,
                                    catalog->pools[id].framework,
                                    catalog->processes[gpu->process].rank,
                                    gpu->ordinal,
                                    arrlen(members)};
            if (catalog_pool_counts(catalog, id))
                arrput(members, member);
        }
    }
    ARRAY_SORT(members, in_job_order);
    return members;
}

// 0 after the last.
static uint64_t size_after(const struct sized_trace *traces, uint64_t size)
{
    uint64_t next = 0;
    FOR_EACH (run, traces)
        next = run->size > size && (!next || run->size < next) ? run->size : next;
    return next;
}

static bool differ(const struct trace *one, const struct trace *other, const char *how, struct error *error)
{
    return FAIL(error, "%s and %s are not runs of the same program: %s", trace_path(one), trace_path(other),
                how);
}

static bool has_failed(const struct sample *samples)
{
    FOR_EACH (sample, samples)
        if (sample->failed)
            return true;
    return false;
}

// The pools of the first run are the job's. A run that failed may have ended before it made them all.
static bool join_run(struct fit *fit, struct sample *run, struct error *error)
{
    bool failed = has_failed(run), same = !fit->pools || arrlen(run) == arrlen(fit->pools);
    for (ptrdiff_t i = 0; same && i < arrlen(fit->pools); i++)
        same = run[i].workload.framework == fit->pools[i].samples->workload.framework;
    if (!same)
        return failed ||
               differ(fit->pools->samples->trace, run->trace, "they have other ranks, GPUs or pools", error);
    FOR_EACH (sample, run) {
        if (sample - run == arrlen(fit->pools))
            arrput(fit->pools, (struct series){0});
        // One rank's failure cuts the others short.
        sample->failed = failed;
        arrput(fit->pools[sample - run].samples, *sample);
        arrput(fit->pools[sample - run].models, (struct model){0});
        *sample = (struct sample){0};
    }
    return true;
}

static bool read_run(struct fit *fit, const struct sized_trace *traces, uint64_t size, struct error *error)
{
    struct member *members = members_at(traces, size);
    if (!members) {
        while (traces->size != size)
            traces++;
        return FAIL(error, "%s holds no GPU allocations, so there is nothing to fit",
                    trace_path(traces->trace));
    }
    struct sample *run = NULL;
    bool ok = true;
    FOR_EACH (member, members)
        ok = ok && sample_read(member->trace, member->pool, size, arraddnptr(run, 1), error);
    ok = ok && run && join_run(fit, run, error);
    FOR_EACH (sample, run)
        sample_free(sample);
    arrfree(run);
    arrfree(members);
    return ok;
}

static uint64_t peak_of(const struct sample *sample)
{
    return sample->workload.floor;
}

// Either run may have had more steps than the other.
static bool compare_runs(const struct sample *smaller, const struct sample *larger, bool *responds,
                         struct error *error)
{
    int32_t *partners = match_requests(larger, smaller);
    ptrdiff_t paired = 0, changed = 0;
    for (ptrdiff_t i = 0; i < arrlen(larger->requests); i++) {
        paired += partners[i] >= 0;
        changed += partners[i] >= 0 && smaller->requests[partners[i]].bytes != larger->requests[i].bytes;
    }
    free(partners);
    if (2 * paired < MIN(arrlen(smaller->requests), arrlen(larger->requests)))
        return differ(smaller->trace, larger->trace, "most of their requests come from different code",
                      error);
    *responds |= changed || peak_of(larger) != peak_of(smaller);
    return true;
}

static bool check_series(const struct series *series, bool *responds, struct error *error)
{
    const struct sample *first = NULL, *last = NULL;
    FOR_EACH (sample, series->samples) {
        if (last && !compare_runs(last, sample, sample->failed ? &(bool){false} : responds, error))
            return false;
        last = sample->failed ? last : sample;
        first = first ? first : last;
    }
    return first == last || peak_of(last) >= peak_of(first) / 10 * 9 ||
           FAIL(error,
                "the job asks for less at size %" PRIu64 " (%s) than at size %" PRIu64
                " (%s); are the sizes mixed up?",
                last->size, size_text(peak_of(last)).text, first->size, size_text(peak_of(first)).text);
}

bool fit_open(const struct sized_trace *traces, struct fit *fit, struct error *error)
{
    *fit = (struct fit){0};
    for (uint64_t size = 0; (size = size_after(traces, size));)
        if (!read_run(fit, traces, size, error))
            return false;
    int good = 0;
    for (ptrdiff_t i = 0; fit->pools && i < arrlen(fit->pools->samples); i++)
        good += !fit->pools->samples[i].failed;
    if (good < 2)
        return FAIL(error, "it takes runs of two sizes that did not run out of memory, and there %s",
                    good ? "is only one" : "is none");
    FOR_EACH (series, fit->pools) {
        samples_identify(series->samples);
        if (!check_series(series, &fit->responds, error))
            return false;
    }
    return true;
}

void fit_close(struct fit *fit)
{
    FOR_EACH (series, fit->pools) {
        FOR_EACH (sample, series->samples)
            sample_free(sample);
        FOR_EACH (model, series->models)
            model_free(model);
        arrfree(series->samples);
        arrfree(series->models);
    }
    arrfree(fit->pools);
}

// The run of the nearest size chose the kernels that are likeliest at this one.
static const struct model *model_near(struct series *series, uint64_t size, bool failed)
{
    ptrdiff_t best = 0;
    double least = INFINITY;
    failed &= has_failed(series->samples);
    FOR_EACH (sample, series->samples) {
        double distance = fabs(log((double)sample->size / (double)size));
        if (sample->failed == failed && distance <= least) {
            least = distance;
            best = sample - series->samples;
        }
    }
    if (!series->models[best].base)
        model_build(series->samples, &series->samples[best], &series->models[best]);
    return &series->models[best];
}

bool fit_predict(struct fit *fit, const struct fit_question *question, uint64_t size,
                 struct prediction *prediction, struct error *error)
{
    *prediction = (struct prediction){size};
    FOR_EACH (series, fit->pools) {
        struct prediction next = {size, model_near(series, size, question->past_failure)};
        struct fit_conditions conditions = question->conditions;
        if (next.model->base->workload.framework != question->framework) {
            conditions.strategy = NULL;
            conditions.config = NULL;
        }
        if (!model_replay(next.model, size, &conditions, &next.result, error))
            return false;
        if (!prediction_fits(&next) || next.result.peak.reserved >= prediction->result.peak.reserved)
            *prediction = next;
        if (!prediction_fits(&next))
            break;
    }
    return true;
}

// Moves in growing strides until the outcome changes, and then halves the gap. It counts in multiples.
bool fit_largest(struct fit *fit, const struct fit_question *question, uint64_t hint, uint64_t *largest,
                 struct error *error)
{
    uint64_t unit = question->multiple, good = 0;
    uint64_t bad = question->below ? round_up(question->below, unit) / unit : FIT_SIZE_LIMIT / unit + 1;
    uint64_t next = MIN(MAX(hint / unit, 1), bad - 1);
    for (uint64_t stride = next / 64 + 1; good + 1 < bad; stride = MIN(stride * 4, FIT_SIZE_LIMIT)) {
        struct prediction prediction;
        if (!fit_predict(fit, question, next * unit, &prediction, error))
            return false;
        *(prediction_fits(&prediction) ? &good : &bad) = next;
        uint64_t step = MIN(stride, (bad - good) / 2);
        next = prediction_fits(&prediction) ? good + step : bad - step;
    }
    *largest = good * unit;
    return true;
}

// A pool's blocks fall differently at each size, so one may fit above another that does not. Only the
// requests themselves are a sure bound.
static bool find_highest(struct fit *fit, const struct fit_question *question, uint64_t hint,
                         uint64_t *largest, struct error *error)
{
    if (!fit_largest(fit, question, hint, largest, error))
        return false;
    uint64_t edge = *largest, step = round_up(edge / 200 + 1, question->multiple), size = edge + step;
    for (int i = 0; i < MOST_PROBES && size < (question->below ? question->below : FIT_SIZE_LIMIT);
         i++, size += step) {
        struct prediction prediction;
        if (!fit_predict(fit, question, size, &prediction, error))
            return false;
        if (prediction_fits(&prediction))
            *largest = size;
        else if (model_peak_bytes(prediction.model, size) >
                 MIN(prediction.result.capacity, prediction.result.limit))
            break;
    }
    return *largest == edge || fit_largest(fit, question, *largest, largest, error);
}

bool fit_range(struct fit *fit, struct fit_question *question, struct size_range *range, struct error *error)
{
    uint64_t refused = question->below, ran = 0;
    FOR_EACH (sample, fit->pools->samples) {
        refused = sample->failed && (!refused || sample->size < refused) ? sample->size : refused;
        ran = sample->failed ? ran : sample->size;
    }
    struct fit_question asked = *question, recorded = {.multiple = question->multiple};
    bool as_recorded = !asked.conditions.capacity && !asked.conditions.pool_limit;
    asked.below = 0;
    if (!find_highest(fit, &asked, ran, &range->likely, error))
        return false;
    range->here = range->likely;
    if (!as_recorded && !find_highest(fit, &recorded, range->likely, &range->here, error))
        return false;
    asked.below = question->below = range->likely <= range->here ? refused : 0;
    if (refused && range->here >= refused)
        range->here = round_down(refused - 1, asked.multiple);
    if (asked.below && range->likely >= refused && !find_highest(fit, &asked, refused, &range->likely, error))
        return false;
    asked.conditions.outlook = OUTLOOK_WARY;
    if (!fit_largest(fit, &asked, range->likely, &range->low, error))
        return false;
    asked.conditions.outlook = OUTLOOK_HOPEFUL;
    if (!fit_largest(fit, &asked, range->likely, &range->high, error))
        return false;
    range->low = MIN(range->low, range->likely);
    range->high = MAX(range->high, range->likely);
    return true;
}
