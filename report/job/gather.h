// Fills a job from the reports of its traces, one after another.
#pragma once

#include "report/job/job.h"

void job_add(struct job *job, const struct report *report);
// For a trace that cannot be read. The job is then incomplete.
void job_add_unreadable(struct job *job, const char *path, const struct error *why);
// After the last trace.
void job_finish(struct job *job);
