// A profiler that finds CUPTI's calls with dlsym, as through Python's ctypes, must share the recorder's
// subscription like one that links them: see driver/cupti_forward.h.
#pragma once

#include <stdint.h>

// What dlsym is to give for this function of CUPTI's.
uintptr_t profilers_bind(const char *symbol, uintptr_t function);

// In audit.c. It loads the recorder.
void *audit_recorder_symbol(const char *name);
