// Records JAX's pool: each request, or only samples of its own statistics. The pool works as it would alone.
#pragma once

#include "trace/recorder/stacks/stacks.h"

// Call it once the GPU plug-in is loaded. False where it cannot be seen into.
bool jax_watch(bool with_requests);

// Whether this driver call takes a segment for a pool that could not be seen into.
bool jax_is_calling(const struct native_stack *stack);
