// What a command's environment needs for the recorder to get in.
#pragma once

#include <stdint.h>

#include "lib/error.h"
#include "trace/model/frameworks.h"

struct recording_modes {
    bool sync;   // wait after each launch
    bool access; // record the pointers that work uses
    bool no_labels;
    bool rescue;
    uint64_t reserve;               // for a rescue, or RESERVE_DEFAULT
    bool requests[FRAMEWORK_COUNT]; // its `requests_flag` was given
};

// Appends NAME=VALUE strings and then a null to a growing array. The caller frees them, even on failure.
CHECKED bool environment_for(const char *spool_path, struct recording_modes modes, char ***settings,
                             struct error *error);
