// What other processes hold of a GPU.
#pragma once

#include "lib/size.h"
#include "trace/model/event.h"

// The driver keeps a few MiB for each context that NVML charges to no process.
#define DRIVER_SHARE (32 * MIB)

// At a check; 0 where it cannot tell. `managed` is the process's live managed memory, which takes room on the
// GPU but is not charged to it.
static inline uint64_t others_at_check(const struct event *check, uint64_t total_bytes, uint64_t managed)
{
    if (!check->size || check->free_bytes > total_bytes)
        return 0;
    uint64_t rest = sub_saturating(total_bytes - check->free_bytes, check->size + managed);
    return rest > DRIVER_SHARE ? rest : 0;
}
