#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/ranks.h"
#include "report/job/saved.h"
#include "report/render/json.h"
#include "report/render/render.h"
#include "report/render/sections.h"
#include "report/render/steps.h"
#include "report/render/tests.h"

enum {
    MOST_LINES = 50,
    TIMELINE_POINTS = 32,
};

static const char *allocator_of(const struct pool *pool)
{
    return pool_shows_segments(pool) ? pool->strategy : NULL;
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
    json_text(object, "allocator", allocator_of(pool));
    cJSON_AddBoolToObject(object, "opaque", pool->opaque);
    json_text(object, "config", pool->settings);
    json_count_or_null(object, "pool_limit_bytes", pool->limit, pool->limit);
    json_count(object, "requests", pool->requests);
    json_count(object, "peak_requested_bytes", pool->peak.requested);
    json_count_or_null(object, "peak_reserved_bytes", pool_shows_segments(pool), pool->peak.reserved);
    json_count_or_null(object, "peak_in_use_bytes", report->own_peak, report->own_peak);
    json_count(object, "waiting_bytes", report->waiting);
    json_count(object, "final_requested_bytes", pool->last.requested);
    json_count_or_null(object, "final_reserved_bytes", pool_shows_segments(pool), pool->last.reserved);
    json_count(object, "failed_requests", pool->failures);
    cJSON *lines = cJSON_AddArrayToObject(object, "peak_lines");
    for (ptrdiff_t i = 0; i < MIN(arrlen(report->at_peak), MOST_LINES); i++) {
        const struct held_line *holder = &report->at_peak[i];
        cJSON *line = json_append_object(lines);
        json_held_line(line, catalog, holder);
        json_count(line, "requests", holder->holding.count);
    }
    add_timeline(cJSON_AddArrayToObject(object, "timeline"), &report->timeline);
}

static void add_finding(cJSON *object, const struct job *job, const struct finding *finding)
{
    json_text(object, "kind", finding->kind);
    json_text(object, "severity", severity_name(finding->severity));
    json_text(object, "summary", finding->summary);
    json_count(object, "bytes", finding->bytes);
    json_line(object, &job->catalog, finding->line, finding->backward);
    json_frame(object, &job->catalog, finding->frame);
    json_gpu(object, &job->catalog, finding->gpu);
    const struct rank *rank = rank_of_gpu(job, finding->gpu);
    json_count(object, "rank_index", (uint64_t)(rank - job->ranks));
    json_text(object, "phase", finding->severity == SEVERITY_ERROR ? rank->failure_phase : NULL);
    json_texts(object, "evidence", (const char **)finding->evidence);
    json_texts(object, "fixes", (const char **)finding->fixes);
    json_texts(object, "replays", (const char **)finding->replays);
}

static void add_check(cJSON *object, const struct job *job, const struct check *check)
{
    json_text(object, "check", check->name);
    json_text(object, "outcome", verdict_name(check->verdict));
    json_text(object, "summary", check->summary);
    json_text(object, "metric", check->rank ? metric_name(check->metric) : NULL);
    json_count_or_null(object, "rank_index", check->rank,
                       check->rank ? (uint64_t)(check->rank - job->ranks) : 0);
    json_count_or_null(object, "bytes", check->rank, check->bytes);
    json_count_or_null(object, "limit_bytes", check->rank, check->limit_bytes);
    json_count_or_null(object, "baseline_bytes", check->before,
                       check->before ? check->before->peaks[check->metric] : 0);
    cJSON *causes = cJSON_AddArrayToObject(object, "causes");
    FOR_EACH (change, check->causes) {
        cJSON *cause = json_append_object(causes);
        json_text(cause, "aspect", aspect_keys[change->aspect].word);
        char *text = heap_format("%s, %s %s", cause_figure(check, change).text,
                                 aspect_keys[change->aspect].word, cause_text(check, change).text);
        json_text(cause, "text", text);
        free(text);
        json_amount_change(cause, change);
    }
    json_texts(object, "remarks", check->remarks);
}

static void add_kinds(cJSON *object, const struct report *report)
{
    for (enum kind kind = KIND_PLAIN; kind < KIND_CONTEXT; kind++) {
        if (!report->peaks.kinds[kind].allocations)
            continue;
        cJSON *totals = cJSON_AddObjectToObject(object, kind_name(kind));
        json_count(totals, "allocations", report->peaks.kinds[kind].allocations);
        json_count(totals, "peak_bytes", report->peaks.kinds[kind].live.value);
        json_count(totals, "final_bytes", report->peaks.kinds[kind].live_bytes);
    }
}

static void add_totals(cJSON *document, const struct report *report)
{
    const struct job *job = report->job;
    uint64_t lost_events = 0, requests = 0;
    bool trimmed = false;
    int status = job_exit_status(job);
    FOR_EACH (trace, job->traces) {
        lost_events += trace->lost_events;
        trimmed |= trace->run.trimmed_event != 0;
    }
    FOR_EACH (rank, job->ranks)
        requests += rank->requests;
    json_count(document, "report_version", REPORT_VERSION);
    cJSON_AddBoolToObject(document, "complete", job_complete(job));
    cJSON_AddBoolToObject(document, "finished", job_finished(job));
    cJSON_AddBoolToObject(document, "trimmed", trimmed);
    json_count(document, "lost_events", lost_events);
    json_text(document, "source", report->catalog->run.source);
    json_text(document, "command", report->catalog->run.command);
    json_count_or_null(document, "exit_status", status >= 0, (uint64_t)status);
    json_count(document, "traces", arrlenu(job->traces));
    json_count(document, "processes", arrlenu(job->catalog.processes) - 1);
    json_text(document, "allocator",
              report->pools ? allocator_of(&report->catalog->pools[report->pools->pool]) : NULL);
    json_count(document, "requests", requests);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        json_count_or_null(document, metric_key(metric), !job->lacks[metric], job_peak(job, metric));
    json_count(document, "final_requested_bytes", job->last.requested);
    json_count_or_null(document, "final_reserved_bytes", !job->lacks[METRIC_RESERVED], job->last.reserved);
    json_count_or_null(document, "unexplained_bytes", !job->lacks[METRIC_PROCESS], job->unexplained_bytes);
}

cJSON *json_report(const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    const struct job *job = report->job;
    cJSON *document = json_start();
    add_totals(document, report);
    json_text(document, "verdict", job->checks ? verdict_name(checks_verdict(job)) : NULL);
    cJSON *checks = cJSON_AddArrayToObject(document, "checks");
    FOR_EACH (check, job->checks)
        add_check(json_append_object(checks), job, check);
    cJSON *findings = cJSON_AddArrayToObject(document, "findings");
    FOR_EACH (finding, job->findings)
        add_finding(json_append_object(findings), job, finding);
    cJSON *warnings = cJSON_AddArrayToObject(document, "warnings"),
          *notes = cJSON_AddArrayToObject(document, "notes");
    FOR_EACH (note, job->catalog.notes)
        if (note->text)
            cJSON_AddItemToArray(note->gap ? warnings : notes, cJSON_CreateString(note->text));
    json_contents(document, catalog, report->pools ? &report->pools->contents : &(struct contents){0});
    json_ranks(document, job);
    json_steps(document, report);
    json_tests(document, job);
    cJSON *ledgers = cJSON_AddArrayToObject(document, "ledgers");
    FOR_EACH (gpu, report->gpus)
        if (gpu->gpu)
            json_ledger(json_append_object(ledgers), catalog, gpu);
    cJSON *pools = cJSON_AddArrayToObject(document, "pools");
    FOR_EACH (pool, report->pools)
        add_pool(json_append_object(pools), catalog, pool);
    add_kinds(cJSON_AddObjectToObject(document, "driver_memory"), report);
    return document;
}

static bool varies(const char *key)
{
    static const char *const keys[] = {
        "command", "trace",   "file",     "host",         "gpu_uuid",          "pid",
        "event",   "time_us", "timeline", "measurements", "handles_by_thread", "other_processes_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_equal(key, keys[i]))
            return true;
    return false;
}

// Leaves out what differs between runs and machines, so that a saved report changes only with the job.
// NOLINTNEXTLINE(misc-no-recursion): as deep as our own document
static void make_stable(cJSON *object)
{
    for (cJSON *item = object->child, *next; item; item = next) {
        next = item->next;
        if (varies(item->string))
            cJSON_Delete(cJSON_DetachItemViaPointer(object, item));
        else if (!text_equal(item->string, "facts"))
            make_stable(item);
    }
}

void render_report_json(FILE *out, const struct report *report, bool verbose)
{
    cJSON *document = json_report(report);
    if (!verbose)
        make_stable(document);
    json_finish(out, document);
}
