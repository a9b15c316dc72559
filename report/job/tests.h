// A job's tests, whichever of its processes ran each, and how they stand against a baseline's.
#pragma once

#include "report/job/job.h"

void tests_take(struct job *job, const struct report *report);
// Makes one of each test that ran several times, with its highest figures, and sorts them by name.
void tests_finish(struct job *job);

// Null where the job has no such test.
const struct test_use *tests_find(const struct job *job, const char *name);
// What all of them kept to the end.
uint64_t tests_kept(const struct job *job);
