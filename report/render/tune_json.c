#include "lib/containers.h"
#include "report/render/json.h"
#include "report/render/tune.h"

static void add_result(cJSON *object, const struct run_result *result)
{
    json_text(object, "outcome", outcome_name(result->outcome));
    json_count(object, "peak_reserved_bytes", result->peak.reserved);
}

static void add_candidate(cJSON *object, const struct search *search, const struct candidate *candidate)
{
    const struct workload *job = &search->job;
    const char *config = candidate->recipe ? candidate->config : job->catalog->pools[job->pool].settings;
    char *lines = framework_lines(job, candidate, search->capacity);
    json_text(object, "strategy", candidate->strategy->name);
    json_text(object, "config", config ? config : "");
    add_result(object, &candidate->result);
    json_count_or_null(object, "pool_limit_bytes", candidate->pool_limit, candidate->pool_limit);
    json_count(object, "requests", candidate->result.requests);
    json_count(object, "driver_calls", candidate->result.driver_calls);
    json_count(object, "retries", candidate->result.retries);
    json_count_or_null(object, "smallest_gpu_bytes", candidate->smallest_gpu, candidate->smallest_gpu);
    cJSON_AddBoolToObject(object, "recorded", candidate_is_recorded(candidate));
    cJSON_AddBoolToObject(object, "modelled", candidate_is_modelled(candidate));
    cJSON_AddBoolToObject(object, "approximate", candidate->result.approximate);
    json_text(object, "apply", lines);
    if (candidate->objection)
        json_text(object, "reason", objection_name(candidate->objection));
    free(lines);
}

static void add_candidates(cJSON *array, const struct search *search, const struct candidate *candidates)
{
    FOR_EACH (candidate, candidates)
        add_candidate(json_append_object(array), search, candidate);
}

static void add_sizes(cJSON *document, const struct search *search)
{
    const struct workload *job = &search->job;
    json_count(document, "floor_bytes", job->floor);
    json_count_or_null(document, "capacity_bytes", search->capacity != CAPACITY_UNLIMITED, search->capacity);
    json_count_or_null(document, "smallest_gpu_bytes", search->smallest_gpu, search->smallest_gpu);
    cJSON_AddBoolToObject(document, "lower_bound", job->cut_short);
    cJSON_AddBoolToObject(document, "includes_outside", job->outside_known);
    json_count(document, "other_processes_bytes", job->others);
    if (search->margin.known)
        json_change(document, "margin_bytes", search->margin.bytes);
    else
        cJSON_AddNullToObject(document, "margin_bytes");
    json_text(document, "margin_of",
              !search->margin.known     ? NULL
              : search->margin.of_limit ? "pool-limit"
                                        : "capacity");
}

static void add_remedies(cJSON *document, const struct advice *advice)
{
    const struct workload *job = &advice->search.job;
    const struct greedy_line *greedy = &advice->greedy;
    json_count_or_null(document, "shrink_bytes", advice->shrink, advice->shrink);
    cJSON *lines = cJSON_AddArrayToObject(document, "lines_to_shrink");
    FOR_EACH (holder, advice->holders) {
        cJSON *line = json_append_object(lines);
        json_line(line, job->catalog, holder->line, holder->backward);
        json_count(line, "bytes", holder->holding.bytes);
    }
    cJSON *sized =
        (greedy->site ? cJSON_AddObjectToObject : cJSON_AddNullToObject)(document, "sized_from_free");
    if (greedy->site) {
        json_line(sized, job->catalog, greedy->site->line, greedy->site->backward);
        json_count(sized, "bytes", greedy->bytes);
        json_count(sized, "free_bytes", greedy->free_before);
        json_count_or_null(sized, "shrink_bytes", advice->greedy_line_shrink, advice->greedy_line_shrink);
    }
    json_text(document, "pool_to_shrink", job->catalog->pools[advice->neighbour].name);
    json_text(document, "release_call", advice->release_call);
}

static void add_checks(cJSON *document, const struct search *search)
{
    cJSON *ranks = cJSON_AddArrayToObject(document, "other_ranks");
    FOR_EACH (rank, search->ranks) {
        cJSON *object = json_append_object(ranks);
        const struct catalog *catalog = trace_catalog(rank->trace);
        json_text(object, "trace", trace_path(rank->trace));
        json_gpu(object, catalog, catalog->pools[rank->pool].gpu);
        add_result(object, &rank->result);
        json_count_or_null(object, "smallest_gpu_bytes", rank->smallest_gpu, rank->smallest_gpu);
    }
    const struct replay *real = &search->real;
    cJSON *check = (real->on_gpu ? cJSON_AddObjectToObject : cJSON_AddNullToObject)(document, "gpu_check");
    if (real->on_gpu) {
        json_text(check, "gpu_name", real->gpu_name);
        add_result(check, &real->result);
    }
    json_text(document, "why_simulated", *real->why_simulated ? real->why_simulated : NULL);
}

void render_tune_json(FILE *out, const struct advice *advice)
{
    static const char *const verdicts[] = {
        [VERDICT_CHANGE] = "change", [VERDICT_KEEP] = "keep", [VERDICT_NO_HELP] = "no-help"};
    const struct search *search = &advice->search;
    const struct workload *job = &search->job;
    cJSON *document = json_start();
    json_text(document, "verdict", verdicts[advice->verdict]);
    json_text(document, "summary", advice->summary);
    json_text(document, "apply", advice->lines);
    json_text(document, "framework", job->framework);
    json_text(document, "trace", trace_path(search->trace));
    json_gpu(document, job->catalog, job->catalog->pools[job->pool].gpu);
    add_sizes(document, search);
    add_remedies(document, advice);
    add_checks(document, search);
    cJSON *warnings = cJSON_AddArrayToObject(document, "warnings");
    FOR_EACH (warning, advice->warnings)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(*warning));
    add_candidates(cJSON_AddArrayToObject(document, "candidates"), search, search->candidates);
    add_candidates(cJSON_AddArrayToObject(document, "set_aside"), search, search->set_aside);
    json_notes(document, job->catalog);
    json_finish(out, document);
}
