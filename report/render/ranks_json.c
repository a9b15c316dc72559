#include "lib/containers.h"
#include "lib/text.h"
#include "report/job/ranks.h"
#include "report/render/json.h"

static void add_amounts(cJSON *object, const struct aspect_keys *keys, const struct amount *amounts)
{
    cJSON *list = cJSON_AddArrayToObject(object, keys->list);
    FOR_EACH (amount, amounts) {
        cJSON *entry = json_append_object(list);
        json_text(entry, "name", amount->name);
        if (keys->detail)
            json_text(entry, keys->detail, amount->detail);
        if (keys->line)
            json_text(entry, keys->line, amount->line);
        if (keys->at_peak)
            json_count(entry, keys->at_peak, amount->at_peak);
        json_count(entry, keys->peak, amount->peak);
        if (keys->count)
            json_count(entry, keys->count, amount->count);
        if (keys->pooled)
            cJSON_AddBoolToObject(entry, keys->pooled, amount->pooled);
        if (keys->inferred)
            cJSON_AddBoolToObject(entry, keys->inferred, amount->inferred);
    }
}

static void add_old_and_new(cJSON *object, const char *key, uint64_t old, uint64_t new)
{
    if (!key)
        return;
    char name[32];
    snprintf(name, sizeof name, "old_%s", key);
    json_count(object, name, old);
    snprintf(name, sizeof name, "new_%s", key);
    json_count(object, name, new);
}

void json_amount_change(cJSON *object, const struct change *change)
{
    const struct aspect_keys *keys = &aspect_keys[change->aspect];
    json_text(object, "name", change_subject(change)->name);
    json_text(object, "old_name", change->old.name);
    json_text(object, "change",
              !change->old.name           ? "new"
              : !change->new.name         ? "gone"
              : change_growth(change) > 0 ? "grew"
                                          : "fell");
    json_change(object, "growth", change_growth(change));
    if (keys->inferred)
        cJSON_AddBoolToObject(object, keys->inferred, change_subject(change)->inferred);
    if (keys->detail)
        json_text(object, keys->detail, change_subject(change)->detail);
    if (keys->line)
        json_text(object, keys->line, change_subject(change)->line);
    if (change->aspect == ASPECT_LINE)
        json_text(object, "frame", change->frame);
    add_old_and_new(object, keys->at_peak, change->old.at_peak, change->new.at_peak);
    add_old_and_new(object, keys->peak, change->old.peak, change->new.peak);
    add_old_and_new(object, keys->count, change->old.count, change->new.count);
}

// The job has one copy of each text.
static bool hold_the_same(const struct rank *one, const struct rank *two)
{
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        if (arrlen(one->amounts[aspect]) != arrlen(two->amounts[aspect]))
            return false;
        const struct amount *b = two->amounts[aspect];
        FOR_EACH (a, one->amounts[aspect]) {
            if (a->name != b->name || a->detail != b->detail || a->at_peak != b->at_peak ||
                a->peak != b->peak || a->count != b->count || a->line != b->line ||
                a->inferred != b->inferred)
                return false;
            b++;
        }
    }
    return true;
}

static void add_phases(cJSON *object, const struct rank *rank)
{
    json_text(object, "peak_phase", rank->peak_phase);
    json_text(object, "failure_phase", rank->failed ? rank->failure_phase : NULL);
    cJSON *phases = cJSON_AddArrayToObject(object, "phases");
    FOR_EACH (phase, rank->phases) {
        cJSON *entry = json_append_object(phases);
        json_text(entry, "phase", phase->key);
        json_count(entry, "count", phase->count);
        json_count(entry, "peak_requested_bytes", phase->high.requested);
        json_count(entry, "peak_reserved_bytes", phase->high.reserved);
    }
}

static void add_rank(cJSON *object, const struct job *job, const struct rank *rank)
{
    const struct job_trace *trace = &job->traces[rank->trace];
    json_text(object, "name", rank->name);
    json_gpu(object, &job->catalog, rank->gpu);
    json_text(object, "host", rank_process(job, rank)->host);
    json_text(object, "trace", trace->path);
    json_count_or_null(object, "exit_status", trace->run.exit_status >= 0, (uint64_t)trace->run.exit_status);
    json_text(object, "status", rank_status(job, rank).text);
    json_count(object, "requests", rank->requests);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        json_count_or_null(object, metric_key(metric), !job->lacks[metric], rank->peaks[metric]);
    add_phases(object, rank);
    const struct rank *twin = job->ranks;
    while (!hold_the_same(twin, rank))
        twin++;
    if (twin != rank)
        json_count(object, "same_as", (uint64_t)(twin - job->ranks));
    for (enum aspect aspect = 0; twin == rank && aspect < ASPECT_COUNT; aspect++)
        add_amounts(object, &aspect_keys[aspect], rank->amounts[aspect]);
}

static void add_notable(cJSON *parent, const char *key, const struct job *job, const struct notable *notable)
{
    if (!notable->rank) {
        cJSON_AddNullToObject(parent, key);
        return;
    }
    cJSON *object = cJSON_AddObjectToObject(parent, key);
    int number = rank_number(job, notable->rank);
    json_count(object, "rank_index", (uint64_t)(notable->rank - job->ranks));
    json_count_or_null(object, "rank", number >= 0, (uint64_t)number);
    json_text(object, "summary", notable->summary);
    cJSON_AddBoolToObject(object, "certain", notable->certain);
}

void json_ranks(cJSON *object, const struct job *job)
{
    add_notable(object, "first_failure", job, &job->first_failure);
    add_notable(object, "outlier", job, &job->outlier);
    cJSON *ranks = cJSON_AddArrayToObject(object, "ranks");
    FOR_EACH (rank, job->ranks)
        add_rank(json_append_object(ranks), job, rank);
    cJSON *facts = cJSON_AddObjectToObject(object, "facts"), *kind = NULL;
    for (ptrdiff_t i = 1; i < arrlen(job->catalog.facts); i++) {
        const struct fact *fact = &job->catalog.facts[i];
        if (fact->kind != fact[-1].kind)
            kind = cJSON_AddObjectToObject(facts, fact->kind);
        json_text(kind, fact->name, fact->value);
    }
}
