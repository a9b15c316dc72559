// PyTorch's pluggable allocator throws from the methods that it lacks. Each call of one is recorded as a
// query, and a return from it as its answer.
#pragma once

#include "trace/recorder/adapters/pytorch/layout.h"

void pluggable_watch(const struct pytorch_layout *layout);
