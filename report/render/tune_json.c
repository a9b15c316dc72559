#include "lib/containers.h"
#include "report/remedies/table.h"
#include "report/render/json.h"
#include "report/render/tune.h"

static void add_result(cJSON *object, const struct run_result *result)
{
    json_text(object, "outcome", outcome_name(result->outcome));
    json_count(object, "peak_reserved_bytes", result->peak.reserved);
}

static void add_candidate(cJSON *object, const struct tune *tune, const struct candidate *candidate)
{
    const struct workload *workload = &tune->workload;
    const char *config =
        candidate->recipe ? candidate->config : workload->catalog->pools[workload->pool].settings;
    // A size that serves the start of a trace need not serve the rest.
    char *lines = candidate->size && candidate->result.stopped
                      ? NULL
                      : remedies_lines(workload, candidate, tune->capacity);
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
    cJSON_AddBoolToObject(object, "stopped_early", candidate->result.stopped);
    json_text(object, "apply", lines);
    if (candidate->objection)
        json_text(object, "reason", objection_name(candidate->objection));
    free(lines);
}

static void add_candidates(cJSON *array, const struct tune *tune, const struct candidate *candidates)
{
    FOR_EACH (candidate, candidates)
        add_candidate(json_append_object(array), tune, candidate);
}

static void add_sizes(cJSON *document, const struct tune *tune)
{
    const struct workload *workload = &tune->workload;
    json_count(document, "floor_bytes", workload->floor);
    json_count_or_null(document, "capacity_bytes", tune->capacity != CAPACITY_UNLIMITED, tune->capacity);
    json_count_or_null(document, "smallest_gpu_bytes", tune->smallest_gpu, tune->smallest_gpu);
    cJSON_AddBoolToObject(document, "lower_bound", workload->cut_short);
    cJSON_AddBoolToObject(document, "includes_outside", workload->outside_known);
    json_count(document, "other_processes_bytes", workload->others);
    if (tune->margin.known)
        json_change(document, "margin_bytes", tune->margin.bytes);
    else
        cJSON_AddNullToObject(document, "margin_bytes");
    json_text(document, "margin_of",
              !tune->margin.known     ? NULL
              : tune->margin.of_limit ? "pool-limit"
                                      : "capacity");
}

static void add_remedies(cJSON *document, const struct tune_report *report)
{
    const struct workload *workload = &report->tune.workload;
    const struct greedy_line *greedy = &report->greedy;
    json_count_or_null(document, "shrink_bytes", report->shrink, report->shrink);
    json_text(document, "shrink_needs", report->shrink_lines);
    cJSON *cause = (report->cause ? cJSON_AddObjectToObject : cJSON_AddNullToObject)(document, "cause");
    if (report->cause) {
        json_text(cause, "kind", report->cause->kind);
        json_text(cause, "summary", report->cause->summary);
        json_texts(cause, "fixes", (const char **)report->cause->fixes);
    }
    cJSON *lines = cJSON_AddArrayToObject(document, "lines_to_shrink");
    FOR_EACH (holder, report->holders) {
        cJSON *line = json_append_object(lines);
        json_held_line(line, workload->catalog, holder);
    }
    cJSON *sized =
        (greedy->site ? cJSON_AddObjectToObject : cJSON_AddNullToObject)(document, "sized_from_free");
    if (greedy->site) {
        json_line(sized, workload->catalog, greedy->site->line, greedy->site->backward);
        json_count(sized, "bytes", greedy->bytes);
        json_count(sized, "free_bytes", greedy->free_before);
        json_count_or_null(sized, "shrink_bytes", report->greedy_line_shrink, report->greedy_line_shrink);
    }
    json_text(document, "pool_to_shrink", workload->catalog->pools[report->neighbour].name);
    json_text(document, "release_call", report->release_call);
}

static void add_validation(cJSON *document, const struct tune *tune)
{
    cJSON *ranks = cJSON_AddArrayToObject(document, "other_ranks");
    FOR_EACH (rank, tune->ranks) {
        cJSON *object = json_append_object(ranks);
        const struct catalog *catalog = trace_catalog(rank->trace);
        json_text(object, "trace", trace_path(rank->trace));
        json_gpu(object, catalog, catalog->pools[rank->pool].gpu);
        add_result(object, &rank->result);
        json_count_or_null(object, "smallest_gpu_bytes", rank->smallest_gpu, rank->smallest_gpu);
    }
    const struct replay *real = &tune->real;
    cJSON *check = (real->on_gpu ? cJSON_AddObjectToObject : cJSON_AddNullToObject)(document, "gpu_check");
    if (real->on_gpu) {
        json_text(check, "gpu_name", real->gpu_name);
        add_result(check, &real->result);
    }
    json_text(document, "why_simulated", *real->why_simulated ? real->why_simulated : NULL);
}

void render_tune_json(FILE *out, const struct tune_report *report)
{
    static const char *const verdicts[] = {
        [TUNE_CHANGE] = "change", [TUNE_KEEP] = "keep", [TUNE_NO_HELP] = "no-help"};
    const struct tune *tune = &report->tune;
    const struct workload *workload = &tune->workload;
    cJSON *document = json_start();
    json_text(document, "verdict", verdicts[report->verdict]);
    json_text(document, "summary", report->summary);
    json_text(document, "apply", report->lines);
    json_text(document, "framework",
              workload->framework ? frameworks[workload->framework].name
                                  : workload->catalog->pools[workload->pool].name);
    json_text(document, "trace", trace_path(tune->trace));
    json_gpu(document, workload->catalog, workload->catalog->pools[workload->pool].gpu);
    add_sizes(document, tune);
    add_remedies(document, report);
    add_validation(document, tune);
    cJSON *warnings = cJSON_AddArrayToObject(document, "warnings");
    FOR_EACH (warning, report->warnings)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(*warning));
    add_candidates(cJSON_AddArrayToObject(document, "candidates"), tune, tune->candidates);
    add_candidates(cJSON_AddArrayToObject(document, "set_aside"), tune, tune->set_aside);
    json_notes(document, workload->catalog);
    json_finish(out, document);
}
