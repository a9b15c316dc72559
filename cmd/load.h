// Reads what the user names into reports and jobs.
#pragma once

#include "report/job.h"

// A trace with its report. It starts out zeroed, and can be closed at any time.
struct opened_report {
    struct trace *trace;
    struct report report;
};

// Closes the one that was open.
CHECKED bool cli_open_report(const char *path, const struct report_options *options,
                             struct opened_report *opened, struct error *error);
void cli_close_report(struct opened_report *opened);

// From a trace, anything that can be imported, or a saved JSON report. Free the job whether or not this
// succeeds.
CHECKED bool cli_load_job(const char *path, struct job *job, struct error *error);
