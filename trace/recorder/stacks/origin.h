// Where in the program a request or a launch comes from.
#pragma once

#include "trace/spool/records.h"

struct origin {
    spool_id stack, native_stack, forward_stack;
    bool backward;
};

// Unwinding is dear, so the native stack is taken only where there is neither of the others.
struct origin origin_here(void);
void origin_attach(struct spool_event *event, struct origin origin);

// For a rare event, which has the native stack beside a forward one too.
void origin_attach_whole(struct spool_event *event);
