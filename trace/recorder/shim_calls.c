// What the Python shims call: see shims/.
#include "trace/recorder/adapters/jax/adapter.h"
#include "trace/recorder/adapters/rmm/adapter.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/pools.h"

EXPORTED void gpumem_pool_stage(int pool, int stage)
{
    pool_call = (struct pool_call){.pool = pool, .stage = stage};
}

EXPORTED void gpumem_pool_event(int pool, int type, int device, uint64_t address, uint64_t size,
                                uint64_t stream)
{
    if (type == EVENT_ALLOCATE || type == EVENT_FAILURE)
        pool_call.stage = STAGE_OUTSIDE;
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

EXPORTED void gpumem_watch_rmm(const char *extension)
{
    if (recorder_start())
        rmm_watch(extension);
}

EXPORTED int gpumem_watch_jax(int with_requests)
{
    return recorder_start() && jax_watch(with_requests);
}

EXPORTED void gpumem_warn(int gap, const char *text)
{
    if (recorder_start())
        spool_warn(gap, "%s", text);
}
