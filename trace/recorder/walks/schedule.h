// When the Python shims walk the program's references, to learn roles, names and holders.
#pragma once

#include "trace/model/labels.h"

// CUDA has started in this process.
void walks_start(void);

// Whether a shim is there to walk.
bool walks_are_on(void);

// These only take note, so a pool's lock may be held. `bytes` is the change in its live bytes.
void walks_notice_request(int64_t bytes);
void walks_notice_novelty(void);
void walks_notice_unnamed(void);

// The rest may walk, so no pool's lock may be held.

// Walks if that is due and this thread does not hold the GIL. Returns whether it walked.
bool walks_poll(void);
// For a pool that tells only when it grows. Walks if that is due, and may let go of the GIL for it.
void walks_notice_growth(int64_t bytes);
// Walks unless that has taken too much time already. It may let go of the GIL for a while.
bool walks_now(enum walk_reason reason);
