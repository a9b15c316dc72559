// The pool layer for frameworks that a Python shim watches: see shims/.
#pragma once

#include "trace/recorder/entry.h"
#include "trace/spool.h"

// The pool on whose behalf this thread is calling the driver, if any.
enum spool_pool shim_calling(void);

// Whether this thread is inside a request to that pool, so that a segment freed now goes in a retry.
bool shim_is_serving(void);

// `stage` is 0 outside a request, 1 inside one, and 2 while the pool takes a segment.
EXPORTED void gpumem_pool_stage(int pool, int stage);
EXPORTED void gpumem_pool_event(int pool, int type, int device, uint64_t address, uint64_t size,
                                uint64_t stream);
EXPORTED void gpumem_warn(const char *text);
