// Reads what the user names into jobs. Free the job and close the report whether or not that succeeds.
#pragma once

#include "report/job/ranks.h"

// A trace with its report; zeroed for none.
struct opened_report {
    struct trace *trace;
    struct report report;
};

void cli_close_report(struct opened_report *opened);

// From a null-ended list of traces, or of files that can be imported. `focus` gets the one to look at first.
// A broken one among many is left out, since a job that lost a node is the one that most needs a report.
CHECKED bool cli_read_job(char *const *paths, const struct report_options *options, struct rank_choice choice,
                          struct job *job, struct opened_report *focus, struct error *error);

// From one such file, or from a saved JSON report.
CHECKED bool cli_load_job(const char *path, struct job *job, struct error *error);

// The value of --by.
CHECKED bool cli_grouping(const char *value, enum aspect *by, struct error *error);
