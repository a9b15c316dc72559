#include <math.h>

#include "lib/containers.h"
#include "report/render/fit.h"
#include "report/render/json.h"

static const char *const verdicts[] = {
    [FIT_FOUND] = "fits", [FIT_NONE] = "none-fits", [FIT_LEAKS] = "leaks", [FIT_UNBOUNDED] = "no-capacity"};

static void add_point(cJSON *object, const struct fit_point *point)
{
    json_count(object, "size", point->size);
    json_count(object, "peak_requested_bytes", point->peak.requested);
    json_count(object, "peak_reserved_bytes", point->peak.reserved);
    json_count(object, "least_reserved_bytes", point->least_reserved);
    json_count(object, "most_reserved_bytes", point->most_reserved);
    cJSON_AddBoolToObject(object, "fits", point->fits);
    cJSON_AddBoolToObject(object, "measured", point->measured);
}

static cJSON *add_share(cJSON *list, const struct fit_share *share)
{
    cJSON *entry = json_append_object(list);
    json_text(entry, "name", share->name);
    json_count(entry, "bytes", share->bytes);
    json_count(entry, "growth_bytes", share->growth);
    return entry;
}

static void add_shares(cJSON *list, const struct fit_share *shares)
{
    FOR_EACH (share, shares) {
        cJSON *modules = cJSON_AddArrayToObject(add_share(list, share), "modules");
        FOR_EACH (part, share->parts)
            add_share(modules, part);
    }
}

// Null where it is not `known`.
static cJSON *add_object(cJSON *document, const char *key, bool known)
{
    if (known)
        return cJSON_AddObjectToObject(document, key);
    cJSON_AddNullToObject(document, key);
    return NULL;
}

void render_fit_json(FILE *out, const struct fit_report *report)
{
    cJSON *document = json_start(), *object;
    bool found = report->verdict == FIT_FOUND;
    json_text(document, "verdict", verdicts[report->verdict]);
    json_text(document, "summary", report->summary);
    json_count_or_null(document, "largest", found, report->range.likely);
    json_count_or_null(document, "largest_low", found, report->range.low);
    json_count_or_null(document, "largest_high", found, report->range.high);
    cJSON_AddBoolToObject(document, "confirmed", report->confirmed);
    json_count(document, "runs", report->runs);
    if ((object = add_object(document, "predicted", report->predicted.size)))
        add_point(object, &report->predicted);
    if ((object = add_object(document, "law", report->catalog))) {
        json_change(object, "constant_bytes", llround(report->law[0]));
        cJSON_AddNumberToObject(object, "linear_bytes", rint(report->law[1] * 1000) / 1000);
        cJSON_AddNumberToObject(object, "quadratic_bytes", rint(report->law[2] * 1000) / 1000);
        json_count(object, "doubtful_bytes", report->doubtful_bytes);
    }
    if ((object = add_object(document, "next", report->obstacle))) {
        json_count(object, "size", report->next);
        json_text(object, "obstacle", report->obstacle);
        add_shares(cJSON_AddArrayToObject(object, "holds"), report->shares);
    }
    if ((object = add_object(document, "better_setting", report->better))) {
        json_count(object, "largest", report->better);
        json_text(object, "apply", report->better_lines);
    }
    if ((object = add_object(document, "tightest", report->catalog))) {
        json_gpu(object, report->catalog, report->catalog->pools[report->pool].gpu);
        json_text(object, "pool", report->catalog->pools[report->pool].name);
        json_count_or_null(object, "capacity_bytes", report->capacity, report->capacity);
        json_count_or_null(object, "pool_limit_bytes", report->pool_limit, report->pool_limit);
    }
    cJSON *chart = cJSON_AddArrayToObject(document, "chart");
    FOR_EACH (point, report->chart)
        add_point(json_append_object(chart), point);
    json_text(document, "leak", report->leak.summary);
    json_texts(document, "not_seen", (const char *const *)report->unseen);
    json_texts(document, "warnings", (const char *const *)report->warnings);
    json_finish(out, document);
}
