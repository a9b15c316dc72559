// Ties a request in a backward pass to the line that ran the forward operation.
#pragma once

#include "trace/spool/records.h"

void autograd_start(void);

// Whether this thread is in a backward pass. If so, sets the forward stack where it is known.
bool autograd_is_running(spool_id *forward_stack);
