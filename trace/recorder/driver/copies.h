// The memory that copies and fills touch.
#pragma once

#include <cuda.h>
#include <stdint.h>

// Takes each range, from its first byte to its last. Rows that are apart come as one range.
struct range_taker {
    void (*take)(const void *context, uint64_t address, uint64_t size);
    const void *context;
};

// For any call that has succeeded. What is known to be the host's memory or an array is left out.
void copies_read_call(const char *name, const void *parameters, struct range_taker taker);

// For a graph's nodes.
void copies_read_3d(const CUDA_MEMCPY3D *copy, struct range_taker taker);
void copies_read_fill(const CUDA_MEMSET_NODE_PARAMS *fill, struct range_taker taker);
