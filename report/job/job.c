#include "report/job/job.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

static const struct {
    const char *name, *key;
} metrics[METRIC_COUNT] = {
    [METRIC_PROCESS] = {"process", "peak_process_bytes"},
    [METRIC_RESERVED] = {"reserved", "peak_reserved_bytes"},
    [METRIC_REQUESTED] = {"requested", "peak_requested_bytes"},
    [METRIC_OUTSIDE] = {"outside", "peak_outside_bytes"},
};

const struct aspect_keys aspect_keys[ASPECT_COUNT] = {
    [ASPECT_LINE] = {"lines", "line", "function", "at_peak_bytes", "peak_bytes", "allocations",
                     .splits_requests = true},
    [ASPECT_FRAME] = {"frames", "frame", "function", "at_peak_bytes", "peak_bytes", "allocations",
                      .line = "location", .splits_requests = true},
    [ASPECT_OWNER] = {"owners", "owner", "kernel", "at_peak_bytes", "peak_bytes", NULL, "pool"},
    [ASPECT_KIND] = {"kinds", "kind", "location", NULL, "peak_bytes", "allocations"},
    [ASPECT_HANDLE] = {"handles", "handle", "location", NULL, "peak_count", "created"},
    [ASPECT_ROLE] = {"roles", "role", .peak = "at_peak_bytes", .inferred = "inferred",
                     .splits_requests = true, .needs_labels = true},
    [ASPECT_MODULE] = {"modules", "module", .peak = "at_peak_bytes", .splits_requests = true,
                       .needs_labels = true},
    [ASPECT_OPERATOR] = {"operators", "operator", .peak = "at_peak_bytes", .splits_requests = true,
                         .needs_labels = true},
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

const char *job_text(struct job *job, const char *text)
{
    return catalog_text(&job->catalog, text);
}

void job_add_fact(struct job *job, const char *kind, const char *name, const char *value)
{
    if (value)
        catalog_add_fact(&job->catalog,
                         (struct fact){0, job_text(job, kind), job_text(job, name), job_text(job, value)});
}

void job_add_note(struct job *job, bool gap, const char *text)
{
    text = job_text(job, text);
    FOR_EACH (note, job->catalog.notes)
        if (note->text == text)
            return;
    arrput(job->catalog.notes, ((struct note){.gap = gap, .text = text}));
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
    arrfree(job->ranks);
    arrfree(job->findings);
    arrfree(job->tests);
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

bool job_too_short(const struct job *job)
{
    return job->has_requests && !job->has_steps;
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

const struct process *rank_process(const struct job *job, const struct rank *rank)
{
    return &job->catalog.processes[job->catalog.gpus[rank->gpu].process];
}

int rank_number(const struct job *job, const struct rank *rank)
{
    return rank_process(job, rank)->rank;
}

const struct rank *rank_of_gpu(const struct job *job, row_id gpu)
{
    FOR_EACH (rank, job->ranks)
        if (rank->gpu == gpu)
            return rank;
    return NULL;
}

const struct rank *rank_highest(const struct job *job, enum metric metric)
{
    const struct rank *highest = job->ranks;
    FOR_EACH (rank, job->ranks)
        if (rank->peaks[metric] > highest->peaks[metric])
            highest = rank;
    return highest;
}
