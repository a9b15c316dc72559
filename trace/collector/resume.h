// Finishes the trace of a `gpumem record` that was killed, from the spool beside it.
#pragma once

#include "trace/store/reader.h"

enum resume_outcome {
    RESUME_NEEDLESS, // there is no spool, or its collector runs
    RESUME_DONE,     // the trace is whole and in its place, and the spool is gone
    RESUME_COPY,     // both stay as they are: the command still runs, or they cannot be changed
};

// With RESUME_COPY, *copy is an open trace of all that was spooled. Pass null where that is not wanted.
CHECKED bool resume_trace(const char *path, enum resume_outcome *outcome, struct trace **copy,
                          struct error *error);
