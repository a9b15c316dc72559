// The operator behind a request, and the role of what it makes. They are read from the native stack, once for
// each way of getting here, so PyTorch's dispatcher needs no hook.
#pragma once

#include "trace/recorder/core/spool.h"

void operations_start(void);

// `raw` where the request is known to be for no new tensor.
spool_id operation_here(const struct origin *origin, bool raw);
