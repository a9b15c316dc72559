// The pool layer for PyTorch's caching allocator.
#pragma once

#include "trace/recorder/stacks/stacks.h"

// Hooks the allocator if PyTorch is loaded. Call it as CUDA starts.
void pytorch_notice(void);

// Whether the driver call with this stack is the allocator taking a segment. This is also where a PyTorch
// that was loaded after CUDA started is picked up, just before its first request is served.
// `tells_segments` is whether the adapter will record that segment itself.
bool pytorch_is_calling(const struct native_stack *stack, bool *tells_segments);
