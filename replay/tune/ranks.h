// A job's other processes and GPUs, in one trace or in several.
#pragma once

#include "replay/tune/tuner.h"

// Of several traces, takes the one whose pool failed first, or else peaked highest.
CHECKED bool ranks_choose_trace(const struct tuner *tuner);
// Every other pool of the same framework, since all get the same line.
CHECKED bool ranks_list(const struct tuner *tuner);
// Of the first choice.
struct trial ranks_trial(const struct tuner *tuner, trial_method *method, const struct other_rank *rank);
