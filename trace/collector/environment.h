// What a command's environment needs for the recorder to get in.
#pragma once

#include "lib/error.h"

struct recording_modes {
    bool sync;         // wait after each launch
    bool access;       // record the pointers that work uses
    bool jax_requests; // see each of JAX's requests, by changing its allocator
};

// Appends NAME=VALUE strings and then a null to a growing array. The caller frees them, even on failure.
CHECKED bool environment_for(const char *spool_path, struct recording_modes modes, char ***settings,
                             struct error *error);
