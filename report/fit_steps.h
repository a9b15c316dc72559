// Tells when a running job has shown all that `fit` needs of it.
#pragma once

#include "trace/store/reader.h"

struct fit_steps {
    uint64_t turns; // of its busiest loop
    uint64_t peak;  // requested of any one pool
    bool enough;    // on every GPU its steps have settled, or they keep growing
};

CHECKED bool fit_steps_read(struct trace *trace, struct fit_steps *steps, struct error *error);
