// The built-in strategies, and what they share besides blocks. Their interface is the plug-ins' own.
#pragma once

#include "lib/error.h"
#include "lib/size.h"
#include "replay/include/gpumem/plugin.h"

extern const struct gpumem_strategy direct_strategy, caching_strategy, expandable_strategy, cupy_strategy,
    rmm_pool_strategy, rmm_arena_strategy, bfc_strategy, async_strategy, guard_strategy;

// Ends with null.
extern const struct gpumem_strategy *const strategies[];

// How far `async` can be from a real run on the driver's pool, as a share. Real runs differ among themselves
// too.
#define ASYNC_MODEL_ERROR 0.1

CHECKED bool strategy_named(const char *name, const struct gpumem_strategy **strategy, struct error *error);

static inline bool within_limit(struct gpumem_device *device, uint64_t size)
{
    return device->query(device, GPUMEM_RESERVED) + size <= device->query(device, GPUMEM_LIMIT);
}

// The default size of RMM's pools, within the limit. GPUMEM_UNLIMITED where the capacity is.
uint64_t half_of_free(struct gpumem_device *device);

// For `set`: each returns null, or why the value is wrong.
const char *setting_size(const char *value, uint64_t *bytes);
const char *setting_switch(const char *value, bool *on);
const char *setting_share(const char *value, double *share);
// Limits the pool to this share of the capacity.
const char *setting_limit(struct gpumem_device *device, const char *value);
#define SETTING_NEEDS_CAPACITY "the trace does not say how large the GPU was, so give --capacity too"
