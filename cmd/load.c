#include "cmd/load.h"

#include <pthread.h>

#include "cmd/cli.h"
#include "cmd/open.h"
#include "cmd/progress_line.h"
#include "cmd/resume.h"
#include "lib/containers.h"
#include "lib/cores.h"
#include "lib/files.h"
#include "lib/size.h"
#include "report/job/gather.h"
#include "report/job/saved.h"
#include "trace/formats/import.h"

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
    if (!reading->opened.trace && !cli_open_trace(reading->path, &reading->opened.trace, &reading->error))
        return;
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

static size_t count_of(char *const *paths)
{
    size_t count = 0;
    while (paths[count])
        count++;
    return count;
}

// Adds the traces in order, and leaves the last one open. Returns the last that could be read, or -1.
// Earlier ones from pipes cannot be opened again, so each stays open at its place in `piped`.
static ptrdiff_t add_traces(char *const *paths, const struct report_options *options, struct job *job,
                            struct opened_report *opened, struct trace **piped, struct error *error)
{
    struct reading *readings = heap_zeroed(MOST_AT_ONCE, sizeof *readings);
    ptrdiff_t width = (ptrdiff_t)MIN(cores_usable(), MOST_AT_ONCE), begun = 0, readable = -1;
    struct error fatal = {0};
    size_t count = count_of(paths);
    for (ptrdiff_t next = 0; paths[next]; next++) {
        progress_line_stage(count > 1 ? "reading traces" : NULL, (size_t)next, count);
        for (; paths[begun] && begun < next + width; begun++) {
            readings[begun % width] = (struct reading){paths[begun], options};
            begin(&readings[begun % width], !paths[1]);
        }
        if (finish(&readings[next % width], opened, error)) {
            job_add(job, &opened->report);
            readable = next;
            if (paths[next + 1] && file_is_pipe(paths[next])) {
                report_free(&opened->report);
                piped[next] = opened->trace;
                opened->trace = NULL;
            }
        } else {
            job_add_unreadable(job, paths[next], error);
            fatal = error->fault == FAULT_MACHINE ? *error : fatal;
        }
    }
    progress_line_stage(NULL, 0, 0);
    free(readings);
    if (fatal.fault)
        *error = fatal;
    return fatal.fault ? -1 : readable;
}

static bool read_job(char *const *paths, const struct report_options *options, struct rank_choice choice,
                     struct job *job, struct opened_report *focus, struct trace **piped, struct error *error)
{
    ptrdiff_t readable = add_traces(paths, options, job, focus, piped, error);
    if (readable < 0)
        return false;
    job_finish(job);
    if (!ranks_focus(job, choice, error))
        return false;
    const struct rank *rank = job->focus;
    size_t wanted = rank ? rank->trace : (size_t)readable;
    if (paths[wanted + 1]) {
        struct reading again = {paths[wanted], options, {.trace = piped[wanted]}};
        piped[wanted] = NULL;
        begin(&again, true);
        if (!finish(&again, focus, error))
            return false;
    }
    focus->report.job = job;
    focus->report.first_gpu =
        rank && rank->gpu_in_trace < arrlen(focus->report.gpus) ? rank->gpu_in_trace : 0;
    return true;
}

bool cli_read_job(char *const *paths, const struct report_options *options, struct rank_choice choice,
                  struct job *job, struct opened_report *focus, struct error *error)
{
    size_t count = count_of(paths);
    struct trace **piped = heap_zeroed(count, sizeof(struct trace *));
    job_init(job);
    bool ok = read_job(paths, options, choice, job, focus, piped, error);
    for (size_t i = 0; i < count; i++)
        if (piped[i])
            trace_close(piped[i]);
    free(piped);
    return ok;
}

// Either opens a trace or fills the job. The file is opened once, since it may be a pipe.
static bool open_run(const char *path, struct trace **trace, struct job *job, struct error *error)
{
    if (cli_resume(path, trace))
        return true;
    struct input *input;
    if (!input_open(path, &input, error))
        return false;
    const uint8_t *start;
    size_t size;
    bool ok = input_peek(input, &start, &size, error) || FAIL_WITHIN(error, "%s", path);
    if (ok && (!saved_report_recognises(start, size) || import_knows_json(start, size)))
        return import_open(input, path, trace, error);
    ok = ok && saved_report_read(input, path, job, error);
    input_close(input);
    return ok;
}

bool cli_load_job(const char *path, struct job *job, struct error *error)
{
    job_init(job);
    struct opened_report opened = {0};
    bool ok = open_run(path, &opened.trace, job, error);
    if (!ok || !opened.trace)
        return ok;
    const struct report_options options = {0};
    ok = report_build(opened.trace, &options, &opened.report, error);
    if (ok) {
        job_add(job, &opened.report);
        job_finish(job);
        ok = ranks_focus(job, (struct rank_choice){-1, -1}, error);
    }
    cli_close_report(&opened);
    return ok;
}

bool cli_grouping(const char *value, enum aspect *by, struct error *error)
{
    const char *names[ASPECT_COUNT + 1] = {0};
    enum aspect aspects[ASPECT_COUNT];
    int count = 0, place;
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        aspects[count] = aspect;
        if (aspect_keys[aspect].splits_requests)
            names[count++] = aspect_keys[aspect].word;
    }
    if (!cli_choice("grouping", names, value, &place, error))
        return false;
    *by = aspects[place];
    return true;
}
