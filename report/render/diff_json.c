#include "lib/containers.h"
#include "report/job/ranks.h"
#include "report/render/json.h"
#include "report/render/render.h"

static void add_run(cJSON *object, const struct job *job, const struct rank *rank)
{
    int number = rank ? rank_number(job, rank) : -1, status = job_exit_status(job);
    json_text(object, "path", job->traces->path);
    cJSON_AddBoolToObject(object, "complete", job_complete(job));
    json_count_or_null(object, "exit_status", status >= 0, (uint64_t)status);
    json_count(object, "rank_count", arrlenu(job->ranks));
    json_count_or_null(object, "rank", number >= 0, (uint64_t)number);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        json_count_or_null(object, metric_key(metric), !job->lacks[metric], job_peak(job, metric));
}

static void add_findings(cJSON *list, const struct finding *const *findings)
{
    FOR_EACH (finding, findings) {
        cJSON *object = json_append_object(list);
        json_text(object, "kind", (*finding)->kind);
        json_text(object, "severity", severity_name((*finding)->severity));
        json_text(object, "summary", (*finding)->summary);
    }
}

void render_diff_json(FILE *out, const struct diff *diff)
{
    cJSON *document = json_start();
    json_text(document, "summary", diff->summary);
    json_texts(document, "warnings", diff->warnings);
    json_texts(document, "notes", diff->notes);
    add_run(cJSON_AddObjectToObject(document, "old"), diff->old, diff->old_rank);
    add_run(cJSON_AddObjectToObject(document, "new"), diff->new, diff->new_rank);
    add_findings(cJSON_AddArrayToObject(document, "new_findings"), diff->new_findings);
    add_findings(cJSON_AddArrayToObject(document, "gone_findings"), diff->gone_findings);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        cJSON *list = cJSON_AddArrayToObject(document, aspect_keys[aspect].list);
        FOR_EACH (change, diff->changes[aspect])
            json_amount_change(json_append_object(list), change);
    }
    cJSON *facts = cJSON_AddArrayToObject(document, "facts");
    FOR_EACH (fact, diff->facts) {
        cJSON *object = json_append_object(facts);
        json_text(object, "kind", fact->kind);
        json_text(object, "name", fact->name);
        json_text(object, "old", fact->old);
        json_text(object, "new", fact->new);
    }
    json_finish(out, document);
}
