// A library written for PyTorch's CUDAPluggableAllocator, as a strategy. It calls CUDA itself, so it needs a
// real GPU.
#pragma once

#include "replay/strategy/strategy.h"

// A process has one.
const struct gpumem_strategy *pluggable_adopt(void *library, const char *name);

bool pluggable_is(const struct gpumem_strategy *strategy);

// Whether its functions have names that are tried where none are given.
bool pluggable_has_usual_names(void);
