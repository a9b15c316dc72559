// Keeps graph captures and flushes apart: freeing memory, or waiting for the GPU, breaks a capture.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A capture waits here for flushes to end. They nest, and a pool's private mode counts as one.
void capture_begin(void);
void capture_end(void);
bool captures_are_open(void);

// Holds off new captures, and waits so long for other threads' to end. After true, any thread may end it.
bool flush_begin(int64_t patience_us);
void flush_end(void);
