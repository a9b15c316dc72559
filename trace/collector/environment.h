// What a command's environment needs for the recorder to get in.
#pragma once

#include "lib/error.h"

// Appends NAME=VALUE strings and then a null to a growing array. The caller frees them, even on failure.
CHECKED bool environment_for(const char *spool_path, bool sync, char ***settings, struct error *error);
