// Runs part of a replay in a child process, so that neither a dead CUDA context nor a plug-in can end us.
#pragma once

#include "replay/replay.h"

typedef bool replay_task(struct trace *trace, const struct replay_options *options, struct replay *replay,
                         struct error *error);

// Where the options name a plug-in, it is loaded into the spec for the job's time. `replay` changes only on
// success.
CHECKED bool replay_isolated(replay_task *task, struct trace *trace, const struct replay_options *options,
                             struct replay *replay, struct error *error);
