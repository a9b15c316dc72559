// Replays a model at a size that was never run.
#pragma once

#include "replay/engine/spec.h"
#include "replay/fit/model.h"

// As on the command line: 0 and null leave each as it was recorded.
struct fit_conditions {
    uint64_t capacity, pool_limit;
    const struct gpumem_strategy *strategy;
    const char *config;
    enum outlook outlook;
};

CHECKED bool model_replay(const struct model *model, uint64_t size, const struct fit_conditions *conditions,
                          struct run_result *result, struct error *error);

// The requests that are live when the most is, as a growing array of places in the model's.
int32_t *model_peak(const struct model *model, uint64_t size);
uint64_t model_peak_bytes(const struct model *model, uint64_t size);
