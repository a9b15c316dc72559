// Ties a request in a backward pass to the line that ran the forward operation.
#pragma once

#include "trace/recorder/core/spool.h"

void autograd_start(void);

// Says whether this thread is in a backward pass, and gives the forward stack where it is known.
void autograd_locate(struct origin *origin);
