#include "trace/recorder/shim_calls.h"

#include "trace/recorder/driver/access.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/spool.h"
#include "trace/recorder/stacks.h"

enum stage {
    OUTSIDE,
    SERVING,
    GROWING,
};

static _Thread_local struct {
    enum spool_pool pool;
    enum stage stage;
} now;

enum spool_pool shim_calling(void)
{
    return now.stage == GROWING ? now.pool : SPOOL_NO_POOL;
}

bool shim_is_serving(void)
{
    return now.stage != OUTSIDE;
}

void gpumem_pool_stage(int pool, int stage)
{
    now.pool = pool;
    now.stage = stage;
}

void gpumem_pool_event(int pool, int type, int device, uint64_t address, uint64_t size, uint64_t stream)
{
    if (!recorder_start())
        return;
    struct spool_event event = {.record.type = (uint32_t)type,
                                .pool = (uint8_t)pool,
                                .device = (int16_t)device,
                                .address = address,
                                .size = size,
                                .stream = stream,
                                .kind = type == EVENT_LIMIT ? KIND_NONE : KIND_REQUEST};
    if (type == EVENT_ALLOCATE || type == EVENT_FAILURE) {
        now.stage = OUTSIDE;
        event.free_bytes = type == EVENT_FAILURE ? gpus_free_bytes(device) : 0;
        gpus_announce(device);
        stacks_attach(&event);
    } else if (type == EVENT_COMPLETE && access_is_on()) {
        stacks_attach(&event);
    }
    spool_event(&event, NULL, NULL);
}

void gpumem_warn(const char *text)
{
    if (recorder_start())
        spool_warn(true, "%s", text);
}
