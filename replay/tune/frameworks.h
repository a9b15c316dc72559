// What each framework can use, and how its users ask for that.
#pragma once

#include "replay/tune/candidate.h"
#include "replay/tune/workload.h"

#define EXPANDABLE_SETTING "expandable_segments:True"

// Ends with a null strategy.
extern const struct recipe recipes[];

// Whatever speaks against a recipe before it has run.
enum objection framework_objection(const struct workload *job, const struct recipe *recipe);

// The lines to paste, for the caller to free. Null where there is nothing to change, or no way to.
char *framework_lines(const struct workload *job, const struct candidate *candidate, uint64_t capacity);

enum likelihood {
    CONFLICT_ABSENT,
    CONFLICT_UNKNOWN, // the trace does not say what the job ran with
    CONFLICT_POSSIBLE,
    CONFLICT_CERTAIN,
};

// Something that is known not to work with expandable segments, nor with PyTorch on the driver's pool.
struct conflict {
    const char *with, *switched_by;
    enum likelihood (*likelihood)(const struct workload *job);
};

// Ends with a null `with`.
extern const struct conflict conflicts[];

bool conflicts_concern(const struct workload *job, const char *strategy);
