#include "trace/recorder/driver/second_try.h"

#include "lib/clock.h"
#include "lib/size.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/driver/measuring.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/repeat.h"
#include "trace/recorder/rescue/rescue.h"
#include "trace/recorder/stacks/origin.h"

enum {
    // The driver takes room for code 2 MiB at a time, and never gives out its last 3 MiB.
    ROOM_FOR_CODE = 8 * MIB
};

// Leaves the measuring to end as it would have, had the call succeeded at once.
static CUresult repeat(const struct starved_call *starved)
{
    const struct call *call = call_of(starved->id);
    struct spool_event event;
    if (call && call->type != EVENT_FREE && call->measure != MEASURE_NEVER && !measuring_is_on() &&
        call_read(call, starved->data, false, &event))
        measuring_begin(starved->data, &event);
    CUresult status = repeat_call(starved->id, starved->data->functionParams);
    if (status != CUDA_SUCCESS)
        measuring_end(starved->data);
    return status;
}

static bool hand_over(struct starved_call *starved)
{
    starved->event.record.type = EVENT_FAILURE;
    meter_check(starved->event.device, false);
    stacks_attach_both(&starved->event, &starved->stack);
    origin_complete(&starved->event);
    call_find_pool(&starved->event, &starved->stack);
    return rescue(starved);
}

COLD bool second_try(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    struct starved_call starved = {id, data, .repeat = repeat_is_safe(id) ? repeat : NULL};
    measuring_end(data);
    call_read(call, data, false, &starved.event);
    call_size_launch(call, data, &starved.event);
    if (!hand_over(&starved))
        return false;
    *(CUresult *)data->functionReturnValue = CUDA_SUCCESS;
    return true;
}

static CUresult look_for_room(const struct starved_call *starved)
{
    return gpus_free_bytes(starved->event.device) < ROOM_FOR_CODE ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

// A kernel whose code once found no room gives CUDA_ERROR_UNKNOWN ever after, however much is freed. So a
// call that may load code on a full GPU counts as starved before it is made.
COLD void second_try_forestall(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    static _Atomic int64_t pause_end_us;
    struct starved_call starved = {id, data, .repeat = look_for_room};
    int64_t began_us = clock_now_us();
    if (call->type != CALL_SILENT || call->kind != KIND_MODULE || began_us < pause_end_us ||
        !call_read(call, data, false, &starved.event) || look_for_room(&starved) == CUDA_SUCCESS)
        return;
    // Most such calls get by all the same, so tries in vain may take only a tenth of the time.
    if (!hand_over(&starved))
        pause_end_us = began_us + 10 * (clock_now_us() - began_us);
}
