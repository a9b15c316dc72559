// CUDA loads one outside tool into a process: the library that an environment variable names.
#pragma once

#include <stdlib.h>

#include "lib/text.h"

#define RECORDER_FILE "libgpumem-recorder.so"

// The file name of another tool, such as Nsight Systems, that has this place. Else null.
static inline const char *injection_rival(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    return path && *path && !text_equal(path_name(path), RECORDER_FILE) ? path_name(path) : NULL;
}
