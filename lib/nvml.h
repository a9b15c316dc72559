// NVML, loaded at run time: the one source that tells which process holds how much of a GPU.
#pragma once

#include <stdint.h>

#include "lib/error.h"

// An NVML device handle.
struct nvml_device;

struct nvml_usage {
    unsigned processes; // how many have a context on the GPU
    bool listed;        // whether the process asked about is among them; it is not in some containers
    uint64_t bytes;     // what it holds, if so
};

// Null where there is no NVML, or it does not know this GPU.
struct nvml_device *nvml_open(const char *uuid);

CHECKED bool nvml_usage(struct nvml_device *device, unsigned pid, struct nvml_usage *usage);
