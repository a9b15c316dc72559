// What any shim can call.
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"

// Shims ask for C's numbers by the names that a trace stores.
EXPORTED int gpumem_framework(const char *name)
{
    return framework_named(name);
}

EXPORTED int gpumem_event_type(const char *name)
{
    return event_type_named(name);
}

EXPORTED void gpumem_pool_event(int pool, int type, int device, uint64_t address, uint64_t size,
                                uint64_t stream)
{
    if (type == EVENT_LIMIT)
        pool_record_limit(pool, (int16_t)device, size);
    else if (type == EVENT_SAMPLE)
        pool_record_sample(pool, (int16_t)device, size, address, true);
    else
        pool_record_request(type, (struct pool_request){pool, (int16_t)device, address, size, stream});
}

EXPORTED void gpumem_pool_settings(int pool, int device, const char *settings)
{
    pool_record_settings(pool, (int16_t)device, settings);
}

// 0 where it is not known.
EXPORTED uint64_t gpumem_gpu_bytes(int device)
{
    return gpus_announce(device);
}

EXPORTED void gpumem_warn(int gap, const char *text)
{
    if (recorder_start())
        spool_warn(gap, "%s", text);
}
