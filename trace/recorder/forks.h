// A child that was forked after CUDA had started cannot use it.
#pragma once

#include <stdbool.h>

// CUDA has started in this process.
void forks_start(void);

// Records that the process has tried all the same, the first time. False where it is no such child.
bool forks_notice_use(const char *call);
