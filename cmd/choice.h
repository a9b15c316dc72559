// The options by which `replay` and `tune` choose a pool.
#pragma once

#include "replay/replay.h"

// An ordinal, or the start of a UUID.
CHECKED bool cli_take_gpu(struct replay_options *options, const char *value, struct error *error);
