// A job at any size: the events of one run, with a law for each of its requests.
#pragma once

#include "replay/fit/law.h"
#include "replay/fit/sample.h"

struct scaled_request {
    struct law bytes;
    int32_t scratch; // from 1, among the workspaces of one call to a library that chooses them anew; else 0
    int32_t copies;  // a place in the model's `copies`, or -1 where it comes once at every size
};

// All arrays are growing ones.
struct model {
    const struct sample *base;
    struct scaled_request *requests; // as the base's
    struct law *copies; // how many requests stand for one, where a stack keeps more at larger sizes
    struct law beside;  // what the GPU's other pools ask for
};

// How to take the laws that are not exact. Each number from OUTLOOK_DRAWN on is another draw between the
// extremes.
enum outlook {
    OUTLOOK_HOPEFUL = -1,
    OUTLOOK_LIKELY,
    OUTLOOK_WARY,
    OUTLOOK_DRAWN,
    OUTLOOK_END = OUTLOOK_DRAWN + 13,
};

// `samples` is a growing array that has been identified, and `base` is one of them.
void model_build(const struct sample *samples, const struct sample *base, struct model *model);
void model_free(struct model *model);

bool model_is_exact(const struct model *model);

// Of each of the request's copies.
double model_bytes(const struct model *model, ptrdiff_t request, double size, enum outlook outlook);
double model_copies(const struct model *model, ptrdiff_t request, double size);
