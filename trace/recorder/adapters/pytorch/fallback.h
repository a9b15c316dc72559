// For a PyTorch with no tracker that we know, such as 2.1: the allocator's reports to its profiler. They give
// the sizes of blocks, not of requests, and nothing of private pools or deferred frees.
#pragma once

#include "trace/recorder/core/modules.h"

bool pytorch_fallback_start(const struct module *c10_cuda);
