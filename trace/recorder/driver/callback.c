#include "trace/recorder/driver/callback.h"

#include <errno.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/fatal.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/driver/call_events.h"
#include "trace/recorder/driver/cupti.h"
#include "trace/recorder/driver/cupti_forward.h"
#include "trace/recorder/driver/launches.h"
#include "trace/recorder/driver/measuring.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/driver/places.h"
#include "trace/recorder/driver/pool_limit.h"
#include "trace/recorder/driver/second_try.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/libraries/library_calls.h"
#include "trace/recorder/rescue/rescue.h"
#include "trace/recorder/stacks/stacks.h"

static _Thread_local struct {
    CUpti_CallbackId starved; // the last call to find no memory, until it succeeds
    int *error;               // its errno, which takes a call to find
} thread;

// A free is recorded on entry and an allocation on exit, or another thread could reuse the address in
// between.
static COLD void on_enter(const struct call *call, const CUpti_CallbackData *data, bool measured)
{
    bool frees = call->type == EVENT_FREE;
    struct spool_event event;
    if (!call_read(call, data, frees, &event))
        return;
    if (measured)
        measuring_begin(data, &event);
    if (!frees)
        return;
    if (event.kind == KIND_MODULE) {
        measuring_forget_kernels();
        launches_forget_names();
    }
    if (event.kind == KIND_MEMORY_POOL) {
        meter_forget_pool((CUmemoryPool)event.address);
        places_forget_pool((CUmemoryPool)event.address);
    }
    call_record(&event, data, NULL);
}

// Only the first fault is news. Allocations that repeat it are kept, since they get the blame.
static bool worth_recording(const struct call *call, const CUpti_CallbackData *data, CUresult status)
{
    static atomic_bool died;
    if (!status_is_fatal(status))
        return status == CUDA_ERROR_OUT_OF_MEMORY ||
               (call && call->type != CALL_SILENT && status != CUDA_ERROR_DEINITIALIZED);
    if (atomic_exchange(&died, true))
        return call && call->type == EVENT_ALLOCATE;
    launches_record_suspects(data->context, cupti_device_of(data->context));
    return true;
}

static COLD void on_failure(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data,
                            CUresult status)
{
    measuring_end(data);
    struct spool_event event;
    if (!worth_recording(call, data, status))
        return;
    if (!call_read(call, data, false, &event))
        event.record.type = CALL_SILENT;
    // A dead context may not even say which GPU it is on.
    if (event.device == SPOOL_NO_DEVICE && data->context)
        event.device = cupti_device_of(data->context);
    if (event.record.type != EVENT_ALLOCATE)
        event.kind = KIND_NONE;
    event.record.type = EVENT_FAILURE;
    event.status = (int32_t)status;
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        call_size_launch(call, data, &event);
    event.free_bytes = gpus_free_bytes(event.device);
    meter_check(event.device, false);
    const char *name = NULL;
    (void)gpus_driver.cuGetErrorName(status, &name);
    call_record(&event, data, name);
    if (status == CUDA_ERROR_OUT_OF_MEMORY && !event.pool) {
        library_notice_starving();
        // Whether an allocation is retried shows in the allocations that follow it.
        thread.starved = event.kind ? 0 : id;
    }
}

static COLD void on_success(const struct call *call, const CUpti_CallbackData *data)
{
    struct spool_event event;
    if (call->type == EVENT_FREE || call->type == CALL_SILENT || !call_read(call, data, true, &event)) {
        measuring_end(data);
        if (call->measure == MEASURE_TIMED)
            meter_check(gpus_current(), true);
        return;
    }
    CUmemoryPool pool;
    if (kind_is_addressable(event.kind))
        access_note_memory(event.address, event.size);
    if (event.kind == KIND_GRAPH_NODE)
        measuring_notice_graph_memory();
    if (event.kind == KIND_ASYNC &&
        gpus_driver.cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, event.address) ==
            CUDA_SUCCESS)
        meter_watch_pool(event.device, pool);
    // A handle's size is what it was measured to cost. Memory must be in the spool before the check that sees
    // it.
    if (kind_is_handle(event.kind)) {
        int64_t cost = measuring_end(data);
        event.size = (uint64_t)MAX(cost, 0);
    }
    call_record(&event, data, NULL);
    measuring_end(data);
    if (event.kind == KIND_MEMORY_POOL)
        pool_limit_record(data->functionParams);
}

static COLD void on_overcome(const CUpti_CallbackData *data)
{
    thread.starved = 0;
    call_record(&(struct spool_event){.record.type = SPOOL_OVERCOME, .device = gpus_current()}, data, NULL);
}

static COLD void on_context(CUcontext context, bool born)
{
    struct spool_event event = {.device = cupti_device_of(context),
                                .kind = KIND_CONTEXT,
                                .address = (uintptr_t)context,
                                .context = (uintptr_t)context};
    if (born) {
        event.record.type = EVENT_ALLOCATE;
        int64_t cost = meter_new_context(event.device);
        event.size = (uint64_t)MAX(cost, 0);
        spool_event(&(struct spool_event){.record.type = EVENT_OVERHEAD,
                                          .device = event.device,
                                          .size = cupti_context_cost()},
                    NULL, NULL);
    } else {
        event.record.type = SPOOL_CONTEXT_END;
        measuring_forget_kernels();
        launches_forget_names();
        meter_end_context(event.device);
    }
    stacks_attach_both(&event, &(struct native_stack){0});
    spool_event(&event, NULL, NULL);
    if (rescue_is_on)
        rescue_notice_context(context, born);
}

// No callback comes from within this one, so the driver does not tell of a context that a second try makes.
static COLD bool is_rescued(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    if (!second_try(id, call, data))
        return false;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain ||
        text_starts(data->functionName, "cuCtxCreate"))
        on_context(**(CUcontext *const *)data->functionParams, true);
    return true;
}

static void on_call(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct call *call = call_of(id);
    if (data->callbackSite == CUPTI_API_ENTER) {
        bool measured = call && !measuring_is_on() && measuring_is_due(id, call, data);
        if (measured && rescue_is_on)
            second_try_forestall(id, call, data);
        if (measured || (call && call->type == EVENT_FREE))
            on_enter(call, data, measured);
        launches_on_enter(id, data);
        return;
    }
    CUresult status = *(const CUresult *)data->functionReturnValue;
    if (status != CUDA_SUCCESS &&
        !(status == CUDA_ERROR_OUT_OF_MEMORY && rescue_is_on && is_rescued(id, call, data))) {
        on_failure(id, call, data, status);
        return;
    }
    if (call && (call->measure != MEASURE_FIRST || measuring_is_on()))
        on_success(call, data);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuStreamGetId || id == CUPTI_DRIVER_TRACE_CBID_cuStreamGetId_ptsz)
        adapters_on_stream_asked((uintptr_t)((const cuStreamGetId_params *)data->functionParams)->hStream);
    if (access_is_on())
        access_follow(data);
    status = launches_on_success(id, data);
    if (status_is_fatal(status))
        on_failure(id, call, data, status);
    if (id == thread.starved)
        on_overcome(data);
}

HOT void driver_on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (recorder_busy)
        return;
    recorder_busy = true;
    if (!thread.error)
        thread.error = &errno;
    int saved_errno = *thread.error;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_call(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE && (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ||
                                                    id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING))
        on_context(((const CUpti_ResourceData *)data)->context, id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    if (rescue_is_on && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        rescue_follow(id, data);
    *thread.error = saved_errno;
    recorder_busy = false;
    cupti_forward(domain, id, data);
}
