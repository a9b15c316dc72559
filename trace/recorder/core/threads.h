// The recorder's own threads, and waiting for them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Starts a detached thread that takes no signals.
bool thread_start(void *(*run)(void *), void *argument);

// One short sleep of a wait that began at `since_us`. False, with no sleep, once its patience has run out.
bool thread_nap(int64_t since_us, int64_t patience_us);
