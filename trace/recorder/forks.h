// A child that was forked after CUDA had started cannot use it. The driver refuses before CUPTI hears of the
// call, so only a shim can tell that the child has tried.
#pragma once

// CUDA has started in this process.
void forks_start(void);
