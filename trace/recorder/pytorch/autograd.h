// Ties a request in a backward pass to the line that ran the forward operation.
#pragma once

#include "trace/spool.h"

void autograd_start(void);

// Marks the event if this thread is in a backward pass, and adds the forward stack where it is known.
void autograd_attribute(struct spool_event *event);
