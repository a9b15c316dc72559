// Calls into CUDA's libraries, as the audit library sends them: handles, and statuses that hide a lack of
// memory.
#pragma once

#include <stdbool.h>

#include "trace/recorder/audit/binding.h"

// Whether there was a check as the outermost entry point on this thread began, so that any change since is
// its own.
bool library_is_measured(void);

// For the driver layer: a call on this thread is being measured, changed memory by this much, or found none.
void library_notice_measuring(void);
void library_charge(int64_t bytes);
void library_notice_starving(void);

// For library_call.S. `arguments` are the six in registers.
void library_enter(struct binding *binding, const uint64_t *arguments);
void library_leave(struct binding *binding, const uint64_t *arguments, int status);
