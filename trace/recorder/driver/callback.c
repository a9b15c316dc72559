#include "trace/recorder/driver/callback.h"

#include <errno.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/fatal.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/driver/calls.h"
#include "trace/recorder/driver/cupti.h"
#include "trace/recorder/driver/cupti_forward.h"
#include "trace/recorder/driver/kernel_stacks.h"
#include "trace/recorder/driver/launches.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/driver/places.h"
#include "trace/recorder/driver/pool_limit.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/libraries/library_calls.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/rescue/repeat.h"
#include "trace/recorder/rescue/rescue.h"
#include "trace/recorder/stacks/origin.h"
#include "trace/recorder/stacks/stacks.h"

enum {
    SEEN_SLOTS = 1 << 16,
    LATELY_SLOTS = 1 << 9,
    ROOM_FOR_CODE = 256 * MIB,
};

// The kernels and graphs that have been measured. Forgetting one only costs another measurement.
static _Atomic spool_id seen[SEEN_SLOTS];
// The busy ones among them, on one page that stays in the processor's cache.
static _Atomic spool_id seen_lately[LATELY_SLOTS];
// Rises when stacks or code may have been given back, so that every kernel is measured again.
static atomic_uint generation;
// A graph with allocation nodes can take memory at any launch.
static atomic_bool graphs_allocate;

static _Thread_local struct {
    const void *measuring; // the parameters of the call that is being measured
    int16_t device;
    enum kind kind;
    size_t stack_limit;
    CUpti_CallbackId starved; // the last call to find no memory, until it succeeds
    int *error;               // its errno, which takes a call to find
} thread;

static const struct call *call_of(CUpti_CallbackId id)
{
    const struct call *call = handle_call(id);
    return call ? call : memory_call(id);
}

static bool read_call(const struct call *call, const CUpti_CallbackData *data, bool succeeded,
                      struct spool_event *event)
{
    *event = (struct spool_event){.device = gpus_current(), .context = (uintptr_t)data->context};
    if (!call)
        return true;
    event->record.type = call->type;
    event->kind = call->kind;
    event->stream = call->per_thread_stream ? (uintptr_t)CU_STREAM_PER_THREAD : 0;
    return call->read(data->functionParams, succeeded, event);
}

// Finds the pool, if any, on whose behalf this memory is taken.
static void find_pool(struct spool_event *event, const struct native_stack *stack)
{
    bool paged = event->kind >= KIND_PHYSICAL && event->kind <= KIND_MAPPING;
    if (!paged && event->kind != KIND_PLAIN && event->kind != KIND_MANAGED)
        return;
    enum framework_id pool = pool_call.pool;
    enum claim claim =
        pool_call.stage == STAGE_GROWING ? CLAIM_SEGMENT : adapters_claim(event->kind, stack, &pool);
    if (claim)
        event->pool = pool;
    // Pages are a segment once they have an address.
    event->is_segment = event->pool && claim != CLAIM_TOLD_SEGMENT && event->record.type == EVENT_ALLOCATE &&
                        (!paged || event->kind == KIND_MAPPING);
    if (event->is_segment && pool_call.on_segment)
        pool_call.on_segment(event->device, event->size);
}

static void record(struct spool_event *event, const CUpti_CallbackData *data, const char *text)
{
    struct native_stack stack;
    stacks_attach_both(event, &stack);
    if (event->record.type == EVENT_FAILURE)
        origin_complete(event);
    gpus_announce(event->device);
    struct pool_call outer = pool_call;
    if (outer.stage == STAGE_OUTSIDE && event->record.type != EVENT_FREE &&
        (event->kind == KIND_PLAIN || event->kind == KIND_MANAGED))
        adapters_on_stray_memory(&stack);
    // A pool that cannot get its first segment never comes to be, so that failure is its constructor's.
    bool unmade = event->record.type == EVENT_FAILURE && pool_call.constructor &&
                  event->kind != KIND_MANAGED && kind_fills_pools(event->kind);
    if (unmade)
        event->kind = KIND_NONE;
    else if (event->record.type == EVENT_ALLOCATE || event->record.type == EVENT_FAILURE)
        find_pool(event, &stack);
    event->in_request = pool_call.stage != STAGE_OUTSIDE;
    spool_event(event, unmade ? pool_call.constructor : data->functionName, text);
    pool_call = outer;
}

static bool replaces(_Atomic spool_id *slot, spool_id key)
{
    if (atomic_load_explicit(slot, memory_order_relaxed) == key)
        return false;
    atomic_store_explicit(slot, key, memory_order_relaxed);
    return true;
}

static bool is_new(CUpti_CallbackId id, const CUpti_CallbackData *data, uint64_t handle)
{
    spool_id key = spool_mix(spool_mix(spool_mix(id, handle), (uintptr_t)data->context), generation);
    // Other bits choose each slot, or two busy kernels that met would be measured at every launch.
    return replaces(&seen_lately[key / SEEN_SLOTS % LATELY_SLOTS], key) &&
           replaces(&seen[key % SEEN_SLOTS], key);
}

static size_t stack_limit(void)
{
    size_t limit;
    return gpus_driver.cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS ? limit : 0;
}

static const void *handle_of(const struct call *call, const CUpti_CallbackData *data)
{
    return *(const void *const *)((const char *)data->functionParams + call->handle_at);
}

// This runs for every kernel launch, so the common way through it makes no driver call.
static bool needs_measuring(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    if (call->measure != MEASURE_FIRST)
        return call->measure == MEASURE_ALWAYS;
    return is_new(id, data, (uintptr_t)handle_of(call, data)) ||
           (call->kind == KIND_GRAPH_EXEC && graphs_allocate);
}

// A free is recorded on entry and an allocation on exit, or another thread could reuse the address in
// between.
static COLD void on_enter(const struct call *call, const CUpti_CallbackData *data, bool measured)
{
    bool frees = call->type == EVENT_FREE;
    struct spool_event event;
    if (!read_call(call, data, frees, &event))
        return;
    if (measured) {
        thread.measuring = data->functionParams;
        thread.device = event.device;
        thread.kind = event.kind;
        thread.stack_limit = kind_is_handle(event.kind) ? stack_limit() : 0;
        meter_begin(event.device);
    }
    if (!frees)
        return;
    if (event.kind == KIND_MODULE) {
        generation++;
        launches_forget_names();
    }
    if (event.kind == KIND_MEMORY_POOL) {
        meter_forget_pool((CUmemoryPool)event.address);
        places_forget_pool((CUmemoryPool)event.address);
    }
    record(&event, data, NULL);
}

static int64_t end_measuring(const CUpti_CallbackData *data)
{
    if (thread.measuring != data->functionParams || !thread.measuring)
        return 0;
    thread.measuring = NULL;
    bool launch = text_starts(data->functionName, "cuLaunch");
    struct cause cause = {thread.kind, data->functionName, launch ? data->symbolName : NULL};
    generation += cause.kind == KIND_STACKS;
    if (thread.stack_limit && stack_limit() > thread.stack_limit)
        cause.kind = KIND_STACKS;
    return meter_end(thread.device, cause);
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

static bool is_launch(const struct call *call, const CUpti_CallbackData *data)
{
    return call && call->measure == MEASURE_FIRST && text_starts(data->functionName, "cuLaunch");
}

// Gives a launch that found no memory the size of its kernel's stacks, where those are what did not fit.
static void size_launch(const struct call *call, const CUpti_CallbackData *data, struct spool_event *event)
{
    if (!is_launch(call, data))
        return;
    uint64_t need = kernel_stacks_need(handle_of(call, data), event->device);
    event->size = need > gpus_free_bytes(event->device) ? need : 0;
}

static COLD void on_failure(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data,
                            CUresult status)
{
    end_measuring(data);
    struct spool_event event;
    if (!worth_recording(call, data, status))
        return;
    if (!read_call(call, data, false, &event))
        event.record.type = CALL_SILENT;
    // A dead context may not even say which GPU it is on.
    if (event.device == SPOOL_NO_DEVICE && data->context)
        event.device = cupti_device_of(data->context);
    if (event.record.type != EVENT_ALLOCATE)
        event.kind = KIND_NONE;
    event.record.type = EVENT_FAILURE;
    event.status = (int32_t)status;
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        size_launch(call, data, &event);
    event.free_bytes = gpus_free_bytes(event.device);
    meter_check(event.device, false);
    const char *name = NULL;
    (void)gpus_driver.cuGetErrorName(status, &name);
    record(&event, data, name);
    if (status == CUDA_ERROR_OUT_OF_MEMORY && !event.pool) {
        library_notice_starving();
        // Whether an allocation is retried shows in the allocations that follow it.
        thread.starved = event.kind ? 0 : id;
    }
}

// Leaves the measuring to end as it would have, had the call succeeded at once.
static bool repeat(const struct starved_call *starved)
{
    const struct call *call = call_of(starved->id);
    if (call && call->type != EVENT_FREE && call->measure != MEASURE_NEVER && !thread.measuring)
        on_enter(call, starved->data, true);
    bool succeeded = repeat_call(starved->id, starved->data->functionParams) == CUDA_SUCCESS;
    if (!succeeded)
        end_measuring(starved->data);
    return succeeded;
}

static COLD bool is_rescued(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    struct starved_call starved = {id, data, .repeat = repeat};
    end_measuring(data);
    read_call(call, data, false, &starved.event);
    starved.event.record.type = EVENT_FAILURE;
    size_launch(call, data, &starved.event);
    meter_check(starved.event.device, false);
    stacks_attach_both(&starved.event, &starved.stack);
    origin_complete(&starved.event);
    find_pool(&starved.event, &starved.stack);
    if (!rescue(&starved))
        return false;
    *(CUresult *)data->functionReturnValue = CUDA_SUCCESS;
    return true;
}

// A launch that found no room for its kernel's code fails again however much is freed, and a load does not.
// So at a full GPU the code is loaded first. The driver refuses a CUfunction, which is loaded already.
static COLD void load_before_launch(const struct call *launch, const CUpti_CallbackData *data)
{
    CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction;
    if (!is_launch(launch, data) || !repeat_is_safe(id) || gpus_free_bytes(gpus_current()) > ROOM_FOR_CODE)
        return;
    CUfunction function;
    cuKernelGetFunction_params parameters = {&function, (CUkernel)handle_of(launch, data)};
    CUresult status;
    CUpti_CallbackData load = *data;
    load.functionParams = &parameters;
    load.functionReturnValue = &status;
    on_enter(call_of(id), &load, true);
    CUstreamCaptureMode mode = gpus_relax();
    status = repeat_call(id, &parameters);
    gpus_restore(mode);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        is_rescued(id, call_of(id), &load);
    end_measuring(&load);
}

static COLD void on_success(const struct call *call, const CUpti_CallbackData *data)
{
    struct spool_event event;
    if (call->type == EVENT_FREE || call->type == CALL_SILENT || !read_call(call, data, true, &event)) {
        end_measuring(data);
        if (call->measure == MEASURE_TIMED)
            meter_check(gpus_current(), true);
        return;
    }
    CUmemoryPool pool;
    if (kind_is_addressable(event.kind))
        access_note_memory(event.address, event.size);
    if (event.kind == KIND_GRAPH_NODE)
        graphs_allocate = true;
    if (event.kind == KIND_ASYNC &&
        gpus_driver.cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, event.address) ==
            CUDA_SUCCESS)
        meter_watch_pool(event.device, pool);
    // A handle's size is what it was measured to cost. Memory must be in the spool before the check that sees
    // it.
    if (kind_is_handle(event.kind)) {
        int64_t cost = end_measuring(data);
        event.size = (uint64_t)MAX(cost, 0);
    }
    record(&event, data, NULL);
    end_measuring(data);
    if (event.kind == KIND_MEMORY_POOL)
        pool_limit_record(data->functionParams);
}

static COLD void on_overcome(const CUpti_CallbackData *data)
{
    thread.starved = 0;
    record(&(struct spool_event){.record.type = SPOOL_OVERCOME, .device = gpus_current()}, data, NULL);
}

static void on_call(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct call *call = call_of(id);
    if (data->callbackSite == CUPTI_API_ENTER) {
        bool measured = call && !thread.measuring && needs_measuring(id, call, data);
        if (measured && rescue_is_on)
            load_before_launch(call, data);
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
    if (call && (call->measure != MEASURE_FIRST || thread.measuring))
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

static COLD void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *data)
{
    if (id != CUPTI_CBID_RESOURCE_CONTEXT_CREATED && id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        return;
    struct spool_event event = {.device = cupti_device_of(data->context),
                                .kind = KIND_CONTEXT,
                                .address = (uintptr_t)data->context,
                                .context = (uintptr_t)data->context};
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        event.record.type = EVENT_ALLOCATE;
        int64_t cost = meter_new_context(event.device);
        event.size = (uint64_t)MAX(cost, 0);
        spool_event(&(struct spool_event){.record.type = EVENT_OVERHEAD,
                                          .device = event.device,
                                          .size = cupti_context_cost()},
                    NULL, NULL);
    } else {
        event.record.type = SPOOL_CONTEXT_END;
        generation++;
        launches_forget_names();
        meter_end_context(event.device);
    }
    stacks_attach_both(&event, &(struct native_stack){0});
    spool_event(&event, NULL, NULL);
    if (rescue_is_on)
        rescue_notice_context(data->context, id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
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
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_resource(id, data);
    if (rescue_is_on && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        rescue_follow(id, data);
    *thread.error = saved_errno;
    recorder_busy = false;
    cupti_forward(domain, id, data);
}
