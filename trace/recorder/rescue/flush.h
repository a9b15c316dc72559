// Has a pool release its idle memory.
#pragma once

#include <cuda.h>
#include <stdint.h>

#include "trace/model/frameworks.h"
#include "trace/model/rescues.h"

void flush_start(void *driver);

// For the adapter of a pool that caches. Such a pool does this by itself, and tries again, when it cannot get
// a segment. The function runs on a thread of the recorder's, and may throw.
void flush_offer(enum framework_id pool, void (*release_idle)(void));
bool flush_is_offered(enum framework_id pool);

void flush_notice_context(CUcontext context, bool born);

// RESCUED_BY_POOL where it was done, else why not. It waits so long for other threads' captures, and then for
// the GPU and the pool's locks.
enum rescue_outcome flush_pool(enum framework_id pool, CUcontext context, int64_t patience_us);
