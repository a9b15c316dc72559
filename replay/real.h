// Runs a plan on a real GPU, in a child process, so that nothing that happens to its CUDA context can end us.
#pragma once

#include "replay/replay.h"

// `replay` holds the simulated result, which tells how large a GPU is needed. On success that is replaced.
CHECKED bool real_replay(const char *trace_path, const struct replay_options *options,
                         enum placement placement, struct replay *replay, struct error *error);
