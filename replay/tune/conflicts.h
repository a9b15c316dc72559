#pragma once

#include "replay/tune/workload.h"

enum likelihood {
    CONFLICT_ABSENT,
    CONFLICT_UNKNOWN, // the trace does not say what the job ran with
    CONFLICT_POSSIBLE,
    CONFLICT_CERTAIN,
};

// Something that is known not to work with expandable segments, nor with PyTorch on the driver's pool.
struct conflict {
    const char *with, *switched_by;
    enum likelihood (*likelihood)(const struct workload *workload);
};

// Ends with a null `with`.
extern const struct conflict conflicts[];

bool conflicts_concern(const struct workload *workload, const char *strategy);
