#include "cmd/load.h"

#include <pthread.h>

#include "cmd/open.h"
#include "lib/containers.h"
#include "lib/cores.h"
#include "lib/size.h"
#include "report/job/saved.h"

enum {
    MOST_AT_ONCE = 8 // each takes a file descriptor, and a report's memory
};

struct reading {
    const char *path;
    const struct report_options *options;
    struct opened_report opened;
    bool ok, threaded;
    struct error error;
    pthread_t thread;
};

void cli_close_report(struct opened_report *opened)
{
    if (!opened->trace)
        return;
    report_free(&opened->report);
    trace_close(opened->trace);
    opened->trace = NULL;
}

static void *build(void *context)
{
    struct reading *reading = context;
    reading->ok =
        report_build(reading->opened.trace, reading->options, &reading->opened.report, &reading->error);
    return NULL;
}

// Opening may import, recover and print, so only the building is done beside others.
static void begin(struct reading *reading, bool alone)
{
    struct trace *trace;
    if (!cli_open_trace(reading->path, &trace, &reading->error))
        return;
    reading->opened.trace = trace;
    reading->threaded = !alone && pthread_create(&reading->thread, NULL, build, reading) == 0;
    if (!reading->threaded)
        build(reading);
}

// Waits for it. `opened` then has its report, in place of the one before.
static bool finish(struct reading *reading, struct opened_report *opened, struct error *error)
{
    if (reading->threaded)
        pthread_join(reading->thread, NULL);
    cli_close_report(opened);
    *opened = reading->opened;
    if (!reading->ok)
        *error = reading->error;
    return reading->ok;
}

// Adds the traces in order, and leaves the last one open. Returns the last that could be read, or -1.
static ptrdiff_t add_traces(char *const *paths, const struct report_options *options, struct job *job,
                            struct opened_report *opened, struct error *error)
{
    struct reading *readings = heap_zeroed(MOST_AT_ONCE, sizeof *readings);
    ptrdiff_t width = (ptrdiff_t)MIN(cores_usable(), MOST_AT_ONCE), begun = 0, readable = -1;
    struct error fatal = {0};
    for (ptrdiff_t next = 0; paths[next]; next++) {
        for (; paths[begun] && begun < next + width; begun++) {
            readings[begun % width] = (struct reading){paths[begun], options};
            begin(&readings[begun % width], !paths[1]);
        }
        if (finish(&readings[next % width], opened, error)) {
            job_add(job, &opened->report);
            readable = next;
        } else {
            job_add_unreadable(job, paths[next], error);
            fatal = error->fault == FAULT_MACHINE ? *error : fatal;
        }
    }
    free(readings);
    if (fatal.fault)
        *error = fatal;
    return fatal.fault ? -1 : readable;
}

bool cli_read_job(char *const *paths, const struct report_options *options, struct rank_choice choice,
                  struct job *job, struct opened_report *focus, struct error *error)
{
    job_init(job);
    ptrdiff_t readable = add_traces(paths, options, job, focus, error);
    if (readable < 0)
        return false;
    job_finish(job);
    if (!ranks_focus(job, choice, error))
        return false;
    const struct rank *rank = job->focus;
    size_t wanted = rank ? rank->trace : (size_t)readable;
    if (paths[wanted + 1]) {
        struct reading again = {paths[wanted], options};
        begin(&again, true);
        if (!finish(&again, focus, error))
            return false;
    }
    focus->report.job = job;
    focus->report.first_gpu =
        rank && rank->gpu_in_trace < arrlen(focus->report.gpus) ? rank->gpu_in_trace : 0;
    return true;
}

bool cli_load_job(const char *path, struct job *job, struct error *error)
{
    if (saved_report_at(path))
        return saved_report_read(path, job, error);
    struct opened_report opened = {0};
    bool ok = cli_read_job((char *[]){(char *)path, NULL}, &(struct report_options){0},
                           (struct rank_choice){-1, -1}, job, &opened, error);
    cli_close_report(&opened);
    return ok;
}
