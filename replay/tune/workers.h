#pragma once

#include "replay/tune/trial.h"

typedef void progress_shower(const char *stage, size_t done, size_t count);

// Runs a growing array of trials on all the cores that we may use. `progress` may be null.
CHECKED bool trials_run(struct trial *trials, const char *stage, progress_shower *progress,
                        struct error *error);
