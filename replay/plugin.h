// Strategies from shared libraries. Load them only in a child process: see isolate.h.
#pragma once

#include "replay/strategy/strategy.h"

// Whether --strategy names a file. Null does not.
bool plugin_is_path(const char *name);

// A library with no `gpumem_plugin` is taken for a PyTorch pluggable allocator.
CHECKED bool plugin_load(const char *path, const struct gpumem_strategy **strategy, struct error *error);
