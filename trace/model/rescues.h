// What `record --rescue` did about a driver call that found no memory.
#pragma once

#include "lib/size.h"

// Stands for the size where the user gives none.
#define RESERVE_DEFAULT SIZE_UNLIMITED

// Some programs refuse to start unless nine tenths of the GPU are free.
static inline uint64_t reserve_default(uint64_t gpu_bytes)
{
    return MIN(GIB, round_down(gpu_bytes / 16, 64 * MIB));
}

// The status of an EVENT_RESCUE. The values are stored, so new ones go at the end of their half.
enum rescue_outcome {
    RESCUED_BY_POOL = 1, // the pool that the event's text names released its idle memory
    RESCUED_BY_RESERVE,
    RESCUED_BY_NEIGHBOUR, // another process held the reserve
    RESCUED_BY_REPEATING, // memory had come free meanwhile

    UNRESCUED = 16, // all that could be freed was too little
    UNRESCUED_CAPTURE,
    UNRESCUED_INSIDE_POOL,
    UNRESCUED_GIL,
    UNRESCUED_BUSY, // the GPU, or a lock, did not come free in time
    UNRESCUED_UNREPEATABLE,
    UNRESCUED_REFUSED, // the second try gave another error
};
