#include "report/job/gather.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/amounts.h"
#include "report/job/ranks.h"
#include "report/job/tests.h"

#define VALUE_SEPARATOR " | "

enum {
    LONGEST_VALUE_LIST = 200
};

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
        job->oversized_pool = job_text(job, pool_title(pool));
    if (!pool->opaque)
        return;
    job->opaque_pool = job_text(job, pool_title(pool));
    const char *flag = pool_framework(pool)->requests_flag;
    job_add_note(job, false,
                 job_format(job, "%s is opaque: only its own totals are known, and no request or line%s",
                            job->opaque_pool,
                            flag ? job_format(job, "; `gpumem record --%s` shows them", flag) : ""));
}

static void add_trace(struct job *job, const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    struct job_trace trace = {job_text(job, report->path), catalog->run, catalog_complete(catalog)};
    trace.run.source = job_text(job, trace.run.source);
    trace.run.command = job_text(job, trace.run.command);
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
    FOR_EACH (unknown, report->unknowns)
        job_add_note(job, false, *unknown);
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
    job->has_requests |= rank.requests || (gpu->pooled.requested && !job->opaque_pool);
    job->has_steps |= loops_tell_growth(&gpu->loops);
}

static row_id add_frame(struct job *job, struct frame frame)
{
    frame.file = job_text(job, frame.file);
    frame.function = job_text(job, frame.function);
    frame.module = job_text(job, frame.module);
    frame.installed_in = job_text(job, frame.installed_in);
    arrput(job->catalog.frames, frame);
    return (row_id)arrlen(job->catalog.frames) - 1;
}

static void ask_for_lines(struct job *job, const struct frame *line)
{
    if (frame_wants_lines(line))
        job_add_note(job, false,
                     job_format(job, "%s has no source lines; build it with -g and record again to see them",
                                path_name(line->module)));
}

static void add_finding(struct job *job, const struct report *report, const struct finding *finding,
                        row_id gpus_before)
{
    const struct frame *frames = report->catalog->frames;
    struct finding copy = finding_copy(finding);
    copy.gpu += gpus_before;
    copy.line = add_frame(job, frames[finding->line]);
    copy.frame = finding->frame ? add_frame(job, frames[finding->frame]) : 0;
    arrput(job->findings, copy);
    if (finding->severity != SEVERITY_NOTE)
        ask_for_lines(job, &frames[finding->line]);
}

void job_add(struct job *job, const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    row_id processes_before = (row_id)arrlen(job->catalog.processes) - 1;
    row_id gpus_before = (row_id)arrlen(job->catalog.gpus) - 1;
    add_trace(job, report);
    add_facts(job, catalog);
    tests_take(job, report);
    FOR_EACH (pool, report->pools) {
        add_pool(job, &catalog->pools[pool->pool]);
        if (pool->at_peak)
            ask_for_lines(job, &catalog->frames[pool->at_peak->line]);
    }
    for (row_id id = 1; id < arrlen(catalog->processes); id++) {
        const struct process *process = &catalog->processes[id];
        struct process copy = {
            .pid = process->pid, .rank = process->rank, .host = job_text(job, process->host)};
        arrput(job->catalog.processes, copy);
    }
    for (row_id id = 1; id < arrlen(catalog->gpus); id++) {
        struct gpu gpu = catalog->gpus[id];
        gpu.process += processes_before;
        gpu.uuid = job_text(job, gpu.uuid);
        gpu.name = job_text(job, gpu.name);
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
    arrput(job->traces, ((struct job_trace){.path = job_text(job, path),
                                            .run = {.finished = true, .exit_status = -1},
                                            .unreadable = job_text(job, why->message)}));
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
    tests_finish(job);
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
