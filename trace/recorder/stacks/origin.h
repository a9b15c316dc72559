// Where in the program a request or a launch comes from.
#pragma once

#include "trace/recorder/core/spool.h"

// Unwinding is dear, so the native stack is taken only where there is neither of the others.
struct origin origin_here(void);

// For a rare event, which has the native stack beside a forward one too.
void origin_attach_whole(struct spool_event *event);
// For an event that has its stacks: says whether it is in a backward pass, and of which forward stack.
void origin_complete(struct spool_event *event);
