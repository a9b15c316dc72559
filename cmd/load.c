#include "cmd/load.h"

#include "cmd/open.h"
#include "report/saved.h"

bool cli_open_report(const char *path, const struct report_options *options, struct opened_report *opened,
                     struct error *error)
{
    cli_close_report(opened);
    struct trace *trace;
    if (!cli_open_trace(path, &trace, error))
        return false;
    opened->trace = trace;
    return report_build(trace, options, &opened->report, error);
}

void cli_close_report(struct opened_report *opened)
{
    if (!opened->trace)
        return;
    report_free(&opened->report);
    trace_close(opened->trace);
    opened->trace = NULL;
}

bool cli_load_job(const char *path, struct job *job, struct error *error)
{
    job_init(job);
    if (saved_report_at(path))
        return saved_report_read(path, job, error);
    struct opened_report opened = {0};
    bool ok = cli_open_report(path, &(struct report_options){0}, &opened, error);
    if (ok) {
        job_add(job, &opened.report);
        job_finish(job);
    }
    cli_close_report(&opened);
    return ok;
}
