// A launch does not say how much memory it needed. A kernel with a large stack needs one for every thread
// that the GPU can run.
#pragma once

#include <stdint.h>

void kernel_stacks_start(void);

// The least that the stacks of this CUfunction or CUkernel take; 0 where those that there are will do.
uint64_t kernel_stacks_need(const void *kernel, int device);
