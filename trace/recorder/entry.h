#pragma once

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

// Readies the spool and the stacks, once. A library call or a shim can come before CUDA starts.
// False where this process is not being recorded.
bool recorder_start(void);
