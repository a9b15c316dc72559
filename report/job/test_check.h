// Holds each test to its own past, since the suite's peak shows only the largest one.
#pragma once

#include "report/job/checks.h"

// Decides the check. Both the job and the baseline have tests.
void test_check_judge(struct check *check, struct job *job, const struct check_options *options);
