// Where in the program a request or a launch comes from.
#pragma once

#include "trace/spool.h"

struct origin {
    spool_id stack, native_stack; // the second only where the thread has no Python frames
    spool_id forward_stack;
    bool backward;
};

struct origin origin_here(void);
void origin_attach(struct spool_event *event, struct origin origin);
