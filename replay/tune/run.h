// Tries one pool's requests under every strategy and setting, and chooses what to recommend.
#pragma once

#include "replay/tune/tune.h"
#include "replay/tune/workers.h"

// Takes a growing array of one job's traces, and sets the trace, and the pool of both scripts. Free `tune`
// whether or not this succeeds.
CHECKED bool tune_choose(struct trace **traces, const struct replay_options *options, struct tune *tune,
                         struct error *error);
CHECKED bool tune_run(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                      struct tune *tune, struct error *error);
