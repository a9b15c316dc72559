// Runs a replay on a real GPU.
#pragma once

#include "replay/replay.h"

// `replay` holds the simulated result, which tells how large a GPU is needed. On success that is replaced.
CHECKED bool real_replay(struct trace *trace, const struct replay_options *options, struct replay *replay,
                         struct error *error);
