// Tries one pool's requests under every strategy and setting, and chooses what to recommend.
#pragma once

#include "replay/tune/tune.h"
#include "replay/tune/workers.h"

// Takes a growing array of one job's traces. Free `tune` whether or not this succeeds.
CHECKED bool tune_run(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                      struct tune *tune, struct error *error);
