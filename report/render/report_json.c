#include "lib/containers.h"
#include "lib/size.h"
#include "report/render/json.h"
#include "report/render/render.h"

enum {
    MOST_LINES = 50,
    TIMELINE_POINTS = 32,
};

static void add_levels(cJSON *object, uint64_t requests, struct level peak, struct level last)
{
    json_count(object, "requests", requests);
    json_count(object, "peak_requested_bytes", peak.requested);
    json_count(object, "peak_reserved_bytes", peak.reserved);
    json_count(object, "final_requested_bytes", last.requested);
    json_count(object, "final_reserved_bytes", last.reserved);
}

static void add_timeline(cJSON *points, const struct timeline *timeline)
{
    for (int i = 0; i < TIMELINE_POINTS; i++) {
        cJSON *point = json_append_object(points);
        struct stretch stretch = timeline_column(timeline, i, TIMELINE_POINTS);
        json_count(point, "time_us", (uint64_t)stretch.time_us);
        json_count(point, "requested_bytes", stretch.high.requested);
        json_count(point, "reserved_bytes", stretch.high.reserved);
    }
}

static void add_pool(cJSON *object, const struct catalog *catalog, const struct pool_report *report)
{
    const struct pool *pool = &catalog->pools[report->pool];
    json_text(object, "pool", pool->name);
    json_gpu(object, catalog, pool->gpu);
    json_text(object, "allocator", pool->strategy);
    json_text(object, "settings", pool->settings);
    json_count_or_null(object, "limit_bytes", pool->limit, pool->limit);
    add_levels(object, pool->requests, pool->peak, pool->last);
    json_count(object, "failed_requests", pool->failures);
    cJSON *lines = cJSON_AddArrayToObject(object, "peak_lines");
    for (ptrdiff_t i = 0; i < MIN(arrlen(report->at_peak), MOST_LINES); i++) {
        const struct holder *holder = &report->at_peak[i];
        cJSON *line = json_append_object(lines);
        json_line(line, catalog, holder->line, holder->backward);
        json_count(line, "bytes", holder->holding.bytes);
        json_count(line, "requests", holder->holding.count);
    }
    add_timeline(cJSON_AddArrayToObject(object, "timeline"), &report->timeline);
}

static void add_sentences(cJSON *object, const char *key, char *const *sentences)
{
    cJSON *list = cJSON_AddArrayToObject(object, key);
    FOR_EACH (sentence, sentences)
        cJSON_AddItemToArray(list, cJSON_CreateString(*sentence));
}

static void add_finding(cJSON *object, const struct catalog *catalog, const struct finding *finding)
{
    json_text(object, "kind", finding->kind);
    json_text(object, "severity", severity_name(finding->severity));
    json_text(object, "summary", finding->summary);
    json_count(object, "bytes", finding->bytes);
    json_line(object, catalog, finding->line, finding->backward);
    json_gpu(object, catalog, finding->gpu);
    add_sentences(object, "evidence", finding->evidence);
    add_sentences(object, "fixes", finding->fixes);
    add_sentences(object, "replays", finding->trials);
}

static void add_kinds(cJSON *object, const struct report *report)
{
    for (enum kind kind = KIND_PLAIN; kind < KIND_CONTEXT; kind++) {
        if (!report->kinds[kind].allocations)
            continue;
        cJSON *totals = cJSON_AddObjectToObject(object, kind_name(kind));
        json_count(totals, "allocations", report->kinds[kind].allocations);
        json_count(totals, "peak_bytes", report->kinds[kind].peak_bytes);
        json_count(totals, "final_bytes", report->kinds[kind].live_bytes);
    }
}

cJSON *json_report(const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    cJSON *document = json_start();
    cJSON_AddBoolToObject(document, "complete", catalog_complete(catalog));
    json_text(document, "source", catalog->run.source);
    json_text(document, "command", catalog->run.command);
    json_count_or_null(document, "exit_status", catalog->run.exit_status >= 0,
                       (uint64_t)catalog->run.exit_status);
    json_count(document, "processes", arrlenu(catalog->processes) - 1);
    json_text(document, "allocator", report->pools ? catalog->pools[report->pools->pool].strategy : NULL);
    add_levels(document, report->requests, report->peak, report->last);
    json_count_or_null(document, "peak_process_bytes", report->checked, report->peak_process_bytes);
    json_count_or_null(document, "unexplained_bytes", report->checked, report->unexplained_bytes);
    cJSON *findings = cJSON_AddArrayToObject(document, "findings");
    FOR_EACH (finding, report->findings)
        add_finding(json_append_object(findings), catalog, finding);
    cJSON *ledgers = cJSON_AddArrayToObject(document, "ledgers");
    FOR_EACH (gpu, report->gpus)
        if (gpu->gpu)
            json_ledger(json_append_object(ledgers), catalog, gpu);
    json_notes(document, catalog);
    cJSON *pools = cJSON_AddArrayToObject(document, "pools");
    FOR_EACH (pool, report->pools)
        add_pool(json_append_object(pools), catalog, pool);
    add_kinds(cJSON_AddObjectToObject(document, "driver_memory"), report);
    return document;
}

void render_report_json(FILE *out, const struct report *report)
{
    json_finish(out, json_report(report));
}
