// The table of remedies. Each library has one file here, and one entry in troubles.c.
#pragma once

#include "report/remedies/troubles.h"

#define ON(trouble) (1U << TROUBLE_##trouble)
#define ON_GROWTH (ON(KEPT_RESULTS) | ON(KEPT_GRAPH) | ON(GROWING_TENSOR) | ON(KEPT_HANDLES))
#define ON_FULL_STEP (ON(ACTIVATIONS) | ON(LATER_PASS) | ON(TOO_MUCH))

// A frame whose path holds `file`, and whose function starts with `function` where that is given.
struct place {
    const char *file, *function;
};

// A package's first release that has what a row names.
struct release {
    const char *package, *version;
};

// The first row that fits gives all the remedies, so narrow rows come before wide ones. A condition that is
// left out holds.
struct advice {
    unsigned troubles;
    const char *fixes[3];

    struct place in;     // on the culprit's stack
    struct place job;    // on any stack of the trace. A package that is only installed says nothing.
    enum kind kind;      // of the culprit
    const char *library; // of CUDA's, that made the culprit
    struct release since;
};

// Each ends with a row that has no troubles.
extern const struct advice cuda_advice[], cupy_advice[], general_advice[], hugging_face_advice[],
    jax_advice[], julia_advice[], libtorch_advice[], lightning_advice[], pytorch_advice[], rmm_advice[],
    librmm_advice[], tensorflow_advice[], vllm_advice[];
