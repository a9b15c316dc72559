#include "trace/recorder/driver/launches.h"

#include <stdlib.h>

#include "lib/array.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spinlock.h"
#include "trace/recorder/core/ticks.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/driver/newer_calls.h"
#include "trace/recorder/driver/work_calls.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/stacks/origin.h"

enum {
    KEPT_PER_STREAM = 128,
    MOST_STREAMS = 64,
    MOST_MARKS = 509,
};

struct item {
    uint64_t order;
    int64_t time_us;
    spool_id kernel;
    struct origin origin;
    const char *call;
    int32_t thread;
};

static struct history {
    CUcontext context;
    CUstream stream;
    int32_t thread;        // for a thread's own default stream
    uint64_t issued, done; // counts of items
    struct item items[KEPT_PER_STREAM];
} histories[MOST_STREAMS];

// Where each event was last recorded. Losing one to another only leaves more suspects.
static struct mark {
    CUevent event;
    struct history *history;
    uint64_t order;
} marks[MOST_MARKS];

static struct spinlock lock;
static _Atomic uint64_t issued;
static atomic_uint captures, unloads;
static bool wait_for_each;
// A wait covers only what was issued before it began.
static _Thread_local uint64_t issued_before_wait;
// A report takes work to be no later than its accesses.
static _Thread_local int64_t before_parameters_us;

static CUstream stream_of(const struct work_call *call, const void *parameters)
{
    CUstream stream = NULL;
    if (call->stream_at == STREAM_IN_CONFIG)
        stream = ((const cuLaunchKernelEx_params *)parameters)->config->hStream;
    else if (call->stream_at != NO_STREAM)
        stream = *(const CUstream *)((const char *)parameters + call->stream_at);
    return !stream && call->per_thread_stream ? CU_STREAM_PER_THREAD
           : stream == CU_STREAM_LEGACY       ? NULL
                                              : stream;
}

static bool belongs(const struct history *history, CUcontext context, CUstream stream)
{
    return history->context == context && history->stream == stream &&
           (stream != CU_STREAM_PER_THREAD || history->thread == spool_thread());
}

static uint64_t last_order(const struct history *history)
{
    return history->issued == history->done ? 0
                                            : history->items[(history->issued - 1) % KEPT_PER_STREAM].order;
}

// A new stream takes the place of one with nothing unfinished, or else of the one longest quiet.
static COLD struct history *find_history(CUcontext context, CUstream stream)
{
    struct history *quietest = histories;
    for (struct history *history = histories; history < histories + MOST_STREAMS; history++) {
        if (belongs(history, context, stream))
            return history;
        quietest = last_order(history) < last_order(quietest) ? history : quietest;
    }
    quietest->context = context;
    quietest->stream = stream;
    quietest->thread = spool_thread();
    quietest->issued = quietest->done = 0;
    return quietest;
}

static struct history *history_of(CUcontext context, CUstream stream)
{
    static struct history *last = histories;
    if (!belongs(last, context, stream))
        last = find_history(context, stream);
    return last;
}

static uint64_t oldest_kept(const struct history *history)
{
    return MAX(history->done, sub_saturating(history->issued, KEPT_PER_STREAM));
}

static void finish_history(struct history *history, uint64_t up_to)
{
    uint64_t done = history->issued;
    while (done > oldest_kept(history) && history->items[(done - 1) % KEPT_PER_STREAM].order > up_to)
        done--;
    // Where all that was kept came later, so may some that was not.
    if (done > oldest_kept(history))
        history->done = done;
}

static void finish(CUcontext context, CUstream stream, bool all_streams, uint64_t up_to)
{
    spinlock_take(&lock);
    for (struct history *history = histories; history < histories + MOST_STREAMS; history++)
        if (all_streams ? history->context == context : belongs(history, context, stream))
            finish_history(history, up_to);
    spinlock_release(&lock);
}

static spool_id kernel_of(const CUpti_CallbackData *data, const struct work_call *call)
{
    if (call->action != LAUNCHES || !data->symbolName)
        return 0;
    const void *function = call->stream_at == STREAM_IN_CONFIG
                               ? ((const cuLaunchKernelEx_params *)data->functionParams)->f
                               : ((const cuLaunchKernel_params *)data->functionParams)->f;
    // Names run to a thousand letters, so the latest are remembered by their kernels' handles.
    static struct cache_slot latest[4096];
    spool_id handle = spool_mix(spool_mix(SPOOL_NAME, (uintptr_t)function), unloads);
    struct cache_slot *slot = &latest[handle % COUNT_OF(latest)];
    spool_id name = cache_slot_get(slot, handle);
    return name ? name : cache_slot_put(slot, handle, spool_name(data->symbolName));
}

// Captured work does not run until its graph is launched.
static bool is_captured(CUstream stream)
{
    CUstreamCaptureStatus status;
    return captures && stream && gpus_driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void follow_event(enum action action, const CUpti_CallbackData *data, CUstream stream)
{
    CUevent event = *(const CUevent *)data->functionParams;
    struct mark *mark = &marks[(uintptr_t)event % MOST_MARKS];
    bool marks_work = action == MARKS_STREAM && !is_captured(stream);
    spinlock_take(&lock);
    bool known = mark->history && mark->event == event;
    if (marks_work)
        *mark = (struct mark){event, history_of(data->context, stream), issued_before_wait};
    else if (known && action == WAITS_FOR_MARK)
        finish_history(mark->history, MIN(mark->order, issued_before_wait));
    else if (known)
        mark->history = NULL;
    spinlock_release(&lock);
}

static void record_accesses(const CUpti_CallbackData *data, CUstream stream, spool_id kernel,
                            struct origin origin)
{
    struct spool_event here = {.device = gpus_current(), .stream = (uintptr_t)stream, .kernel = kernel};
    spool_locate(&here, origin);
    access_record_work(data, &here);
}

static COLD CUresult wait_for(CUcontext context, CUstream stream, uint64_t order)
{
    CUresult status = gpus_driver.cuStreamSynchronize(stream);
    if (status == CUDA_SUCCESS)
        finish(context, stream, false, order);
    return status;
}

static CUresult issue(const struct work_call *call, const CUpti_CallbackData *data, CUstream stream)
{
    if (is_captured(stream))
        return CUDA_SUCCESS;
    struct origin origin = origin_here();
    spool_id kernel = kernel_of(data, call);
    bool accesses_told = access_is_on() && call->action == LAUNCHES;
    int64_t time_us = accesses_told ? before_parameters_us : ticks_to_us(ticks_now());
    int32_t thread = spool_thread();
    if (access_is_on() && !accesses_told)
        record_accesses(data, stream, 0, origin);
    spinlock_take(&lock);
    struct history *history = history_of(data->context, stream);
    uint64_t order = issued + 1;
    atomic_store_explicit(&issued, order, memory_order_release);
    // Field by field, the origin stays in registers.
    history->items[history->issued++ % KEPT_PER_STREAM] =
        (struct item){order,
                      time_us,
                      kernel,
                      {origin.stack, origin.native_stack, origin.forward_stack, .backward = origin.backward},
                      data->functionName,
                      thread};
    spinlock_release(&lock);
    // Waiting on any stream would break a capture that is under way.
    return wait_for_each && !captures ? wait_for(data->context, stream, order) : CUDA_SUCCESS;
}

static CUcontext context_awaited(const struct work_call *call, const CUpti_CallbackData *data)
{
    CUcontext named = call == work_call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2)
                          ? ((const cuCtxSynchronize_v2_params *)data->functionParams)->ctx
                          : NULL;
    return named ? named : data->context;
}

static COLD void follow_order(const struct work_call *call, const CUpti_CallbackData *data, CUstream stream)
{
    if (access_is_on() && text_starts(data->functionName, "cuMemcpy"))
        record_accesses(data, stream, 0, origin_here());
    if (call->action == WAITS_FOR_STREAM || call->action == WAITS_FOR_CONTEXT)
        finish(context_awaited(call, data), stream, call->action == WAITS_FOR_CONTEXT, issued_before_wait);
    if (call->action >= MARKS_STREAM && call->action <= FORGETS_MARK)
        follow_event(call->action, data, stream);
    captures += call->action == BEGINS_CAPTURE;
}

void launches_start(void)
{
    wait_for_each = getenv(SPOOL_SYNC_VARIABLE);
}

// Once the kernel has faulted, which may be at once, the driver no longer tells of its parameters.
static COLD void record_parameters(const struct work_call *call, const CUpti_CallbackData *data)
{
    if (call->stream_at == STREAM_IN_CONFIG &&
        !((const cuLaunchKernelEx_params *)data->functionParams)->config)
        return;
    before_parameters_us = ticks_to_us(ticks_now());
    CUstream stream = stream_of(call, data->functionParams);
    if (!is_captured(stream))
        record_accesses(data, stream, kernel_of(data, call), origin_here());
}

void launches_on_enter(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct work_call *call = work_call(id);
    if (call && call->action == LAUNCHES && access_is_on())
        record_parameters(call, data);
    if (call && call->action > ISSUES)
        issued_before_wait = issued;
    // A capture ends even where the call fails.
    if (call && call->action == ENDS_CAPTURE && captures)
        captures--;
}

CUresult launches_on_success(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct work_call *call = work_call(id);
    if (!call)
        return CUDA_SUCCESS;
    CUstream stream = stream_of(call, data->functionParams);
    if (call->action <= ISSUES)
        return issue(call, data, stream);
    follow_order(call, data, stream);
    return CUDA_SUCCESS;
}

void launches_forget_names(void)
{
    unloads++;
}

void launches_record_suspects(CUcontext context, int16_t device)
{
    spinlock_take(&lock);
    for (const struct history *history = histories; history < histories + MOST_STREAMS; history++) {
        for (uint64_t at = oldest_kept(history); history->context == context && at < history->issued; at++) {
            const struct item *item = &history->items[at % KEPT_PER_STREAM];
            struct spool_event event = {.record.type = EVENT_WORK,
                                        .device = device,
                                        .time_us = item->time_us,
                                        .thread = item->thread,
                                        .stream = (uintptr_t)history->stream,
                                        .kernel = item->kernel,
                                        .size = at == oldest_kept(history) ? at - history->done : 0};
            spool_locate(&event, item->origin);
            spool_event(&event, item->call, NULL);
        }
    }
    spinlock_release(&lock);
}
