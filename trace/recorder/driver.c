#include "trace/recorder/driver.h"

#include <errno.h>

#include "trace/recorder/calls.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/python.h"
#include "trace/recorder/pytorch/adapter.h"
#include "trace/recorder/spool.h"
#include "trace/recorder/stacks.h"

// After one of these the context is dead, and every later call returns it too.
static bool is_fatal(CUresult status)
{
    return status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_LAUNCH_TIMEOUT ||
           status == CUDA_ERROR_ASSERT || status == CUDA_ERROR_ECC_UNCORRECTABLE ||
           (status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED);
}

static bool worth_recording(const struct call *call, CUresult status)
{
    static atomic_bool died;
    if (is_fatal(status))
        return !atomic_exchange(&died, true) || (call && call->type == EVENT_ALLOCATE);
    return status == CUDA_ERROR_OUT_OF_MEMORY || (call && status != CUDA_ERROR_DEINITIALIZED);
}

static void record_async_pool(const struct spool_event *allocation)
{
    CUmemoryPool pool;
    cuuint64_t reserved;
    if (gpus_driver.cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, allocation->address) !=
            CUDA_SUCCESS ||
        gpus_driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved) !=
            CUDA_SUCCESS)
        return;
    struct spool_event event = {.record.type = SPOOL_ASYNC_POOL,
                                .device = allocation->device,
                                .address = (uintptr_t)pool,
                                .size = reserved};
    spool_event(&event, NULL, NULL);
}

static void record_check(int16_t device)
{
    struct spool_event event = {
        .record.type = EVENT_CHECK, .device = device, .free_bytes = gpus_free_bytes(device)};
    if (event.free_bytes != UNKNOWN_BYTES)
        spool_event(&event, NULL, NULL);
}

static void record(const struct call *call, const CUpti_CallbackData *data, CUresult status)
{
    struct spool_event event = {.device = gpus_current(), .context = (uintptr_t)data->context};
    if (call) {
        event.record.type = call->type;
        event.kind = call->kind;
        event.stream = call->per_thread_stream ? (uintptr_t)CU_STREAM_PER_THREAD : 0;
        if (!call->read(data->functionParams, status == CUDA_SUCCESS, &event))
            return;
    }
    struct native_stack stack;
    native_stack_capture(&stack);
    event.native_stack = native_stack_id(&stack);
    event.stack = python_stack_id();
    gpus_announce(event.device);
    bool takes = call && event.record.type == EVENT_ALLOCATE;
    bool segment = event.kind == KIND_PLAIN || event.kind == KIND_RANGE || event.kind == KIND_PHYSICAL ||
                   event.kind == KIND_MAPPING;
    if (takes && segment && pytorch_is_calling(&stack))
        event.pool = SPOOL_PYTORCH;

    const char *status_name = NULL;
    if (status != CUDA_SUCCESS) {
        event.record.type = EVENT_FAILURE;
        event.kind = takes ? event.kind : KIND_NONE;
        event.status = (int32_t)status;
        event.free_bytes = gpus_free_bytes(event.device);
        (void)gpus_driver.cuGetErrorName(status, &status_name);
    } else if (takes && event.kind == KIND_ASYNC) {
        record_async_pool(&event);
    }
    spool_event(&event, data->functionName, status_name);
    if (event.record.type == EVENT_ALLOCATE && kind_fills_pools(event.kind) && event.kind != KIND_ASYNC)
        record_check(event.device);
}

// A free is recorded on entry and an allocation on exit, or another thread could reuse the address in
// between.
static void on_call(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct call *call = call_find(id);
    bool frees = call && call->type == EVENT_FREE;
    if (data->callbackSite == CUPTI_API_ENTER) {
        if (frees)
            record(call, data, CUDA_SUCCESS);
        return;
    }
    CUresult status = *(const CUresult *)data->functionReturnValue;
    if (status == CUDA_SUCCESS ? call && !frees : worth_recording(call, status))
        record(call, data, status);
}

static void on_context_end(const CUpti_ResourceData *data)
{
    struct spool_event event = {
        .record.type = SPOOL_CONTEXT_END, .device = SPOOL_NO_DEVICE, .context = (uintptr_t)data->context};
    spool_event(&event, NULL, NULL);
}

void driver_on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (recorder_busy)
        return;
    recorder_busy = true;
    int saved_errno = errno;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_call(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        on_context_end(data);
    errno = saved_errno;
    recorder_busy = false;
}
