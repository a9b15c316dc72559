#include "report/job/job.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/amounts.h"
#include "report/job/checks.h"
#include "report/job/ranks.h"

#define VALUE_SEPARATOR " | "

enum {
    LONGEST_VALUE_LIST = 200
};

static const struct {
    const char *name, *key;
} metrics[METRIC_COUNT] = {
    [METRIC_PROCESS] = {"process", "peak_process_bytes"},
    [METRIC_RESERVED] = {"reserved", "peak_reserved_bytes"},
    [METRIC_REQUESTED] = {"requested", "peak_requested_bytes"},
    [METRIC_OUTSIDE] = {"outside", "peak_outside_bytes"},
};

const struct aspect_keys aspect_keys[ASPECT_COUNT] = {
    [ASPECT_LINE] = {"lines", "line", "function", "at_peak_bytes", "peak_bytes", "allocations"},
    [ASPECT_OWNER] = {"owners", "owner", "kernel", "at_peak_bytes", "peak_bytes", NULL, "pool"},
    [ASPECT_KIND] = {"kinds", "kind", "location", NULL, "peak_bytes", "allocations"},
    [ASPECT_HANDLE] = {"handles", "handle", "location", NULL, "peak_count", "created"},
};

const char *metric_name(enum metric metric)
{
    return metrics[metric].name;
}

const char *metric_key(enum metric metric)
{
    return metrics[metric].key;
}

void job_init(struct job *job)
{
    *job = (struct job){0};
    catalog_init(&job->catalog);
}

const char *job_format(struct job *job, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return catalog_text(&job->catalog, text);
}

static const char *keep(struct job *job, const char *text)
{
    return catalog_text(&job->catalog, text);
}

void job_add_fact(struct job *job, const char *kind, const char *name, const char *value)
{
    if (value)
        catalog_add_fact(&job->catalog, (struct fact){0, keep(job, kind), keep(job, name), keep(job, value)});
}

void job_add_note(struct job *job, bool gap, const char *text)
{
    text = keep(job, text);
    FOR_EACH (note, job->catalog.notes)
        if (note->text == text)
            return;
    arrput(job->catalog.notes, ((struct note){.gap = gap, .text = text}));
}

// Which GPUs a scheduler gave the job says nothing about the job.
static void add_facts(struct job *job, const struct catalog *catalog)
{
    FOR_EACH (fact, catalog->facts)
        if (!text_equal(fact->name, "CUDA_VISIBLE_DEVICES"))
            job_add_fact(job, fact->kind, fact->name, fact->value);
    FOR_EACH (gpu, catalog->gpus)
        if (gpu->name)
            job_add_fact(job, FACT_GPU, "model",
                         job_format(job, "%s, %s", gpu->name, size_text(gpu->total_bytes).text));
}

static void add_pool(struct job *job, const struct pool *pool)
{
    job_add_fact(job, FACT_ALLOCATOR, pool->name, pool_shows_segments(pool) ? pool->strategy : "unknown");
    job_add_fact(job, FACT_ALLOCATOR, job_format(job, "%s settings", pool->name), pool->settings);
    job_add_fact(job, FACT_ALLOCATOR, job_format(job, "%s limit", pool->name),
                 pool->limit ? size_text(pool->limit).text : NULL);
    job->lacks[METRIC_RESERVED] |= !pool_shows_segments(pool);
    job->last = level_higher(job->last, pool->last);
    if (pool_is_sized_once(pool) && pool->peak.reserved / 2 > pool->peak.requested)
        job->oversized_pool = keep(job, pool_title(pool));
    if (!pool->opaque)
        return;
    job->opaque_pool = keep(job, pool_title(pool));
    job_add_note(
        job, false,
        job_format(job, "%s is opaque: only its own totals are known, and no request or line%s",
                   job->opaque_pool,
                   text_equal(pool->name, POOL_JAX) ? "; `gpumem record --jax-requests` shows them" : ""));
}

static void add_trace(struct job *job, const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    struct job_trace trace = {keep(job, report->path), catalog->run, catalog_complete(catalog)};
    trace.run.source = keep(job, trace.run.source);
    trace.run.command = keep(job, trace.run.command);
    FOR_EACH (process, catalog->processes)
        trace.lost_events += process->lost_events;
    arrput(job->traces, trace);
    if (!trace.run.finished)
        job_add_note(job, true,
                     job_format(job,
                                "%s is incomplete: it is still being recorded, and this is the run so far",
                                trace.path));
    if (trace.lost_events)
        job_add_note(job, true,
                     job_format(job, "%s is incomplete: it lost %s events", trace.path,
                                count_text(trace.lost_events).text));
    for (row_id id = 1; id < arrlen(catalog->notes); id++)
        job_add_note(job, catalog->notes[id].gap, catalog->notes[id].text);
}

static void add_rank(struct job *job, const struct report *report, const struct gpu_report *gpu)
{
    struct rank rank = {
        .gpu = (row_id)arrlen(job->catalog.gpus) - 1,
        .trace = arrlenu(job->traces) - 1,
        .process_in_trace = report->catalog->gpus[gpu->gpu].process,
        .gpu_in_trace = gpu->gpu,
        .peaks = {[METRIC_PROCESS] = gpu->ledger.peak_process_bytes,
                  [METRIC_RESERVED] = gpu->pooled.reserved,
                  [METRIC_REQUESTED] = gpu->pooled.requested,
                  [METRIC_OUTSIDE] = gpu->outside_bytes},
        .phases = phases_highest(&gpu->phases, &job->catalog),
        .peak_phase = phase_path_text(gpu->peak_phase, &job->catalog),
        .failure_phase = phase_path_text(gpu->failure_phase, &job->catalog),
        .stop_us = (int64_t)((uint64_t)report->catalog->run.started_us + (uint64_t)gpu->stop_us),
    };
    FOR_EACH (pool, report->pools)
        if (report->catalog->pools[pool->pool].gpu == gpu->gpu)
            rank.requests += report->catalog->pools[pool->pool].requests;
    FOR_EACH (finding, report->findings)
        rank.failed |= finding->gpu == gpu->gpu && finding->severity == SEVERITY_ERROR;
    amounts_take(&rank, report, gpu, &job->catalog);
    arrput(job->ranks, rank);
    job->shared |= gpu->ledger.shared;
}

static void add_finding(struct job *job, const struct report *report, const struct finding *finding,
                        row_id gpus_before)
{
    struct finding copy = finding_copy(finding);
    struct frame frame = report->catalog->frames[finding->line];
    frame.file = keep(job, frame.file);
    frame.function = keep(job, frame.function);
    frame.module = keep(job, frame.module);
    copy.gpu += gpus_before;
    copy.line = (row_id)arrlen(job->catalog.frames);
    arrput(job->catalog.frames, frame);
    arrput(job->findings, copy);
}

void job_add(struct job *job, const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    row_id processes_before = (row_id)arrlen(job->catalog.processes) - 1;
    row_id gpus_before = (row_id)arrlen(job->catalog.gpus) - 1;
    add_trace(job, report);
    add_facts(job, catalog);
    FOR_EACH (pool, report->pools)
        add_pool(job, &catalog->pools[pool->pool]);
    for (row_id id = 1; id < arrlen(catalog->processes); id++) {
        const struct process *process = &catalog->processes[id];
        struct process copy = {.pid = process->pid, .rank = process->rank, .host = keep(job, process->host)};
        arrput(job->catalog.processes, copy);
    }
    for (row_id id = 1; id < arrlen(catalog->gpus); id++) {
        struct gpu gpu = catalog->gpus[id];
        gpu.process += processes_before;
        gpu.uuid = keep(job, gpu.uuid);
        gpu.name = keep(job, gpu.name);
        arrput(job->catalog.gpus, gpu);
        add_rank(job, report, &report->gpus[id]);
    }
    FOR_EACH (finding, report->findings)
        add_finding(job, report, finding, gpus_before);
    job->lacks[METRIC_PROCESS] |= !report->checked && report->pools;
    job->has_accesses |= report->has_accesses;
    job->unexplained_bytes = MAX(job->unexplained_bytes, report->unexplained_bytes);
}

void job_add_unreadable(struct job *job, const char *path, const struct error *why)
{
    arrput(job->traces, ((struct job_trace){.path = keep(job, path),
                                            .run = {.finished = true, .exit_status = -1},
                                            .unreadable = keep(job, why->message)}));
    job_add_note(job, true, job_format(job, "left out: %s", why->message));
}

static int by_name_and_value(const void *a, const void *b)
{
    const struct fact *one = a, *two = b;
    if (!one->kind || !two->kind)
        return COMPARE(!two->kind, !one->kind);
    int order = strcmp(one->kind, two->kind);
    order = order ? order : strcmp(one->name, two->name);
    return order ? order : strcmp(one->value, two->value);
}

static void merge_facts(struct job *job)
{
    struct fact *facts = catalog_take_facts(&job->catalog), *last = job->catalog.facts;
    ARRAY_SORT(facts, by_name_and_value);
    const char *value = NULL;
    for (ptrdiff_t i = 1; i < arrlen(facts); i++) {
        struct fact fact = facts[i];
        if (fact.kind != last->kind || fact.name != last->name)
            last = catalog_add_fact(&job->catalog, fact);
        else if (fact.value != value && strlen(last->value) < LONGEST_VALUE_LIST)
            last->value = job_format(job, "%s" VALUE_SEPARATOR "%s", last->value, fact.value);
        value = fact.value;
    }
    arrfree(facts);
}

// Without a launcher, processes start in any order, so their size is what tells them apart between runs.
static int by_rank(const void *a, const void *b, void *job)
{
    const struct rank *one = a, *two = b;
    int order = COMPARE(rank_number(job, one), rank_number(job, two));
    order = order ? order : COMPARE(two->peaks[METRIC_REQUESTED], one->peaks[METRIC_REQUESTED]);
    return order ? order : COMPARE(one->gpu, two->gpu);
}

void job_finish(struct job *job)
{
    job->lacks[METRIC_PROCESS] |= !job_peak(job, METRIC_PROCESS);
    job->lacks[METRIC_OUTSIDE] = job->lacks[METRIC_PROCESS] || job->lacks[METRIC_RESERVED];
    merge_facts(job);
    if (job->ranks)
        qsort_r(job->ranks, arrlenu(job->ranks), sizeof *job->ranks, by_rank, job);
    for (ptrdiff_t i = 1; i < arrlen(job->ranks); i++) {
        int before = rank_number(job, &job->ranks[i - 1]), after = rank_number(job, &job->ranks[i]);
        if (before >= 0 && after - before > 1) {
            job_add_note(job, false,
                         job_format(job, "rank %d has no trace here, or used no GPU", before + 1));
            break;
        }
    }
    ranks_compare(job);
}

void job_free(struct job *job)
{
    FOR_EACH (rank, job->ranks) {
        for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
            arrfree(rank->amounts[aspect]);
        arrfree(rank->phases);
    }
    FOR_EACH (finding, job->findings)
        finding_free(finding);
    FOR_EACH (check, job->checks)
        check_free(check);
    arrfree(job->ranks);
    arrfree(job->findings);
    arrfree(job->checks);
    arrfree(job->traces);
    catalog_free(&job->catalog);
}

bool job_complete(const struct job *job)
{
    FOR_EACH (trace, job->traces)
        if (!trace->complete)
            return false;
    return true;
}

bool job_finished(const struct job *job)
{
    FOR_EACH (trace, job->traces)
        if (!trace->run.finished)
            return false;
    return true;
}

bool job_recorded(const struct job *job)
{
    FOR_EACH (trace, job->traces)
        if (text_equal(trace->run.source, SOURCE_RECORDING))
            return true;
    return false;
}

bool job_met_error(const struct job *job)
{
    return job->findings && job->findings->severity == SEVERITY_ERROR;
}

const struct job_trace *job_failed_trace(const struct job *job)
{
    if (job->first_failure.rank && job->traces[job->first_failure.rank->trace].run.exit_status > 0)
        return &job->traces[job->first_failure.rank->trace];
    FOR_EACH (trace, job->traces)
        if (trace->run.exit_status > 0)
            return trace;
    return NULL;
}

int job_exit_status(const struct job *job)
{
    const struct job_trace *failed = job_failed_trace(job);
    int status = 0;
    FOR_EACH (trace, job->traces)
        status = MIN(status, trace->run.exit_status);
    return failed ? failed->run.exit_status : status;
}

uint64_t job_peak(const struct job *job, enum metric metric)
{
    uint64_t peak = 0;
    FOR_EACH (rank, job->ranks)
        peak = MAX(peak, rank->peaks[metric]);
    return peak;
}

enum metric job_metric(const struct job *job, const struct job *other)
{
    enum metric metric = METRIC_PROCESS;
    while (metric < METRIC_REQUESTED && (job->lacks[metric] || (other && other->lacks[metric])))
        metric++;
    return metric;
}
