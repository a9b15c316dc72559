// From a few runs of known sizes, what a job does at any size.
#pragma once

#include "replay/fit/scaled.h"

// No job takes a larger one.
#define FIT_SIZE_LIMIT (UINT64_C(1) << 40)

// Runs of one size are the ranks of one job.
struct sized_trace {
    uint64_t size;
    struct trace *trace;
};

// One of the job's pools, in all its runs.
struct series {
    struct sample *samples; // a growing array, by size
    struct model *models;   // one for each; it has no base until it is needed
};

struct fit {
    struct series *pools; // a growing array
    bool responds;        // the size changes what some pool is asked for
};

// Takes a growing array, whose traces must outlive the fit. Free it whether or not this succeeds.
CHECKED bool fit_open(const struct sized_trace *traces, struct fit *fit, struct error *error);
void fit_close(struct fit *fit);

// For the tightest pool: one that runs out, or else the one that reserves most.
struct prediction {
    uint64_t size;
    const struct model *model;
    struct run_result result;
};

static inline bool prediction_fits(const struct prediction *prediction)
{
    return prediction->result.outcome == OUTCOME_OK;
}

// A strategy among the conditions is for the pools of `framework` alone.
struct fit_question {
    struct fit_conditions conditions;
    enum framework_id framework;
    uint64_t multiple;
    uint64_t below; // a size that is known not to fit; 0 for none
    // Goes by the nearest run that failed, where there is one. That asks only for a size that gets as far.
    bool past_failure;
};

CHECKED bool fit_predict(struct fit *fit, const struct fit_question *question, uint64_t size,
                         struct prediction *prediction, struct error *error);

// 0 where none fits. `hint` is where to start looking.
CHECKED bool fit_largest(struct fit *fit, const struct fit_question *question, uint64_t hint,
                         uint64_t *largest, struct error *error);

// The answer under the likely outlook, and under the two others.
struct size_range {
    uint64_t low, likely, high;
    uint64_t here; // on the recorded GPU, with the recorded limit
};

// A run that failed bounds the answer, unless the question gives the job more room than it had: see `below`.
CHECKED bool fit_range(struct fit *fit, struct fit_question *question, struct size_range *range,
                       struct error *error);
