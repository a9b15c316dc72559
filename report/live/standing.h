// Whether an error in a running job is one yet. A program may be about to catch a failure and go on.
#pragma once

#include "report/report.h"

enum {
    STANDING_US = 3000000
};

// The trace has all events up to `now_us`, by its own clock.
bool error_stands(const struct report *report, const struct finding *error, int64_t now_us);
