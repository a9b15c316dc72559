// Holds a job to limits, to a baseline, and to findings that it must not have.
#pragma once

#include "report/job/changes.h"

// From the best to the worst.
enum verdict {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_UNJUDGED,
};

const char *verdict_name(enum verdict verdict);

#define NO_LIMIT UINT64_MAX

struct check_options {
    uint64_t max_peak, max_outside; // or NO_LIMIT
    const char **fail_on;           // a growing array of finding kinds
    enum metric metric;             // METRIC_COUNT for the default
    const char *baseline_path;
    const struct job *baseline; // null where it could not be read, and then `baseline_error` says why
    const char *baseline_error;
    uint64_t growth_bytes;
    double growth_percent;
};

// Its texts are the job's or the baseline's.
struct check {
    const char *name; // "max-peak", "max-outside", "baseline", "baseline-tests" or "fail-on=KIND"
    enum verdict verdict;
    const char *summary;
    const struct rank *rank; // the one that was measured: the highest, or the furthest over; else null
    enum metric metric;
    uint64_t bytes, limit_bytes;
    const struct rank *before; // its like in the baseline, where there is one
    struct change *causes;     // of a failure: what grew since the baseline, else what holds the most
    const char **remarks;
};

// The most that a figure of the baseline may have grown to.
uint64_t checks_allowed_after(const struct check_options *options, uint64_t before);

// Fills in the job's checks.
void checks_run(struct job *job, const struct check_options *options);
// Call it before job_free.
void checks_free(struct job *job);

// The worst of the job's checks.
enum verdict checks_verdict(const struct job *job);
