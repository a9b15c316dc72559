// Reads a job back from a saved JSON report: as much of it as a baseline and a diff need.
#pragma once

#include "report/job/job.h"

// Of the JSON report's layout.
#define REPORT_VERSION 1

// Whether the file, once unpacked, starts as JSON does. A pipe is taken for JSON, since looking would use it
// up.
bool saved_report_at(const char *path);

// Free the job whether or not this succeeds.
CHECKED bool saved_report_read(const char *path, struct job *job, struct error *error);
