// What each stage of tuning works with.
#pragma once

#include "replay/tune/tune.h"
#include "replay/tune/workers.h"

struct tuner {
    struct trace **traces;
    const struct replay_options *options;
    progress_shower *progress;
    struct tune *tune;
    struct error *error;
    enum placement recorded_placement, placement; // for the recorded allocator, and for all others
};

// Of the chosen pool, under the user's conditions.
struct trial tuner_trial(const struct tuner *tuner, trial_method *method, const struct candidate *candidate);
CHECKED bool tuner_run(const struct tuner *tuner, const char *stage, struct trial *trials);
