// What the process runs with, for comparing one run with another.
#pragma once

#include <stdint.h>

#include "trace/model/libraries.h"

// The listed environment variables and the driver's versions. Call it as CUDA starts.
void facts_record_start(void);

// The version of the library that holds this function, the first time.
void facts_record_library(const struct library *library, uintptr_t function);
