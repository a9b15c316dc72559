#include "trace/recorder/driver/second_try.h"

#include "lib/size.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/driver/measuring.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/repeat.h"
#include "trace/recorder/rescue/rescue.h"
#include "trace/recorder/stacks/origin.h"

enum {
    ROOM_FOR_CODE = 256 * MIB
};

// Leaves the measuring to end as it would have, had the call succeeded at once.
static bool repeat(const struct starved_call *starved)
{
    const struct call *call = call_of(starved->id);
    if (call && call->type != EVENT_FREE && call->measure != MEASURE_NEVER && !measuring_is_on())
        measuring_begin(call, starved->data);
    bool succeeded = repeat_call(starved->id, starved->data->functionParams) == CUDA_SUCCESS;
    if (!succeeded)
        measuring_end(starved->data);
    return succeeded;
}

COLD bool second_try(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    struct starved_call starved = {id, data, .repeat = repeat};
    measuring_end(data);
    call_read(call, data, false, &starved.event);
    starved.event.record.type = EVENT_FAILURE;
    call_size_launch(call, data, &starved.event);
    meter_check(starved.event.device, false);
    stacks_attach_both(&starved.event, &starved.stack);
    origin_complete(&starved.event);
    call_find_pool(&starved.event, &starved.stack);
    if (!rescue(&starved))
        return false;
    *(CUresult *)data->functionReturnValue = CUDA_SUCCESS;
    return true;
}

// A launch that found no room for its kernel's code fails again however much is freed, and a load does not.
// So at a full GPU the code is loaded first. The driver refuses a CUfunction, which is loaded already.
COLD void second_try_prepare(const struct call *launch, const CUpti_CallbackData *data)
{
    CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction;
    if (!call_is_launch(launch, data) || !repeat_is_safe(id) ||
        gpus_free_bytes(gpus_current()) > ROOM_FOR_CODE)
        return;
    CUfunction function;
    cuKernelGetFunction_params parameters = {&function, (CUkernel)call_handle(launch, data)};
    CUresult status;
    CUpti_CallbackData load = *data;
    load.functionParams = &parameters;
    load.functionReturnValue = &status;
    measuring_begin(call_of(id), &load);
    CUstreamCaptureMode mode = gpus_relax();
    status = repeat_call(id, &parameters);
    gpus_restore(mode);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        second_try(id, call_of(id), &load);
    measuring_end(&load);
}
