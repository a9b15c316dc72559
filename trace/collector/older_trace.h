// What becomes of a trace when something else is written to its path.
#pragma once

#include "lib/error.h"

// Fails where it is being recorded.
CHECKED bool older_trace_check(const char *path, struct error *error);

// Call it just before the path is replaced. It checks again, moves a killed recording aside with its spool,
// and drops a trace that is empty.
CHECKED bool older_trace_make_way(const char *path, struct error *error);

// A recording that never saw CUDA is not worth what PATH.old holds, and is removed where there is such a
// file.
void older_trace_drop_if_empty(const char *path);
