#include "trace/recorder/rescue/rescue.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/driver/cupti.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/rescue/captures.h"
#include "trace/recorder/rescue/flush.h"
#include "trace/recorder/rescue/repeat.h"
#include "trace/recorder/rescue/reserve.h"

enum {
    MOST_ROUNDS = 16, // other threads may take what was freed
    FIRST_PATIENCE_US = 1000000,
    LAST_PATIENCE_US = 10000000, // once the reserve has not been enough
};

bool rescue_is_on;

// A program that gets over its failures by itself is not kept waiting at each.
static atomic_bool waited_in_vain;

static _Thread_local struct {
    CUcontext new_context; // the driver is still making one when it tells of it, so its reserve waits
    bool pool_is_retrying; // it has been left a failure to deal with
    uint64_t refused_size; // of the last segment that a pool was left to do without
} thread;

struct attempt {
    const struct starved_call *call;
    enum rescue_outcome outcome;
    const char *pool; // whose memory did it, or could not be had
    uint64_t freed;   // by the step that did it
    bool progress;    // this round has freed something
};

void rescue_start(void)
{
    const char *reserve = getenv(SPOOL_RESCUE_VARIABLE);
    void *driver = reserve ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!driver)
        return;
    reserve_start(strtoull(reserve, NULL, 10));
    repeat_start(driver);
    flush_start(driver);
    rescue_is_on = true;
}

static bool is_gpu(int device)
{
    return device >= 0 && device < MOST_GPUS;
}

void rescue_notice_context(CUcontext context, bool born)
{
    flush_notice_context(context, born);
    thread.new_context = born ? context : NULL;
}

static COLD void take_first_reserve(void)
{
    CUcontext before, context = thread.new_context;
    int device = cupti_device_of(context);
    thread.new_context = NULL;
    if (is_gpu(device) && gpus_driver.cuCtxGetCurrent(&before) == CUDA_SUCCESS &&
        gpus_driver.cuCtxSetCurrent(context) == CUDA_SUCCESS) {
        reserve_take(device);
        (void)gpus_driver.cuCtxSetCurrent(before);
    }
}

// A call on the wrong stream or thread leaves it open.
static bool ends_capture(CUresult status)
{
    return status == CUDA_SUCCESS || status == CUDA_ERROR_OUT_OF_MEMORY ||
           status == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || status == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

static COLD void follow_memory(CUpti_CallbackId id)
{
    int device = gpus_current();
    // A pool may map several runs of pages for one request.
    thread.pool_is_retrying &= id != CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2;
    if (is_gpu(device))
        reserve_retake(device);
}

void rescue_follow(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    bool left = data->callbackSite == CUPTI_API_EXIT;
    const CUresult *status = data->functionReturnValue;
    if (thread.new_context)
        take_first_reserve();
    switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz:
        if (!left)
            capture_begin();
        else if (*status != CUDA_SUCCESS)
            capture_end();
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz:
        if (left && ends_capture(*status))
            capture_end();
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuMemSetAccess:
        if (left && *status == CUDA_SUCCESS)
            follow_memory(id);
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
        thread.pool_is_retrying = false;
        break;
    default:
        break;
    }
}

// A pool that caches answers a failure by releasing its own idle memory, though not in a capture.
static bool pool_will_retry(const struct spool_event *event)
{
    if (!flush_is_offered(event->pool) || event->kind == KIND_MAPPING || captures_are_open() ||
        thread.pool_is_retrying)
        return false;
    thread.pool_is_retrying = true;
    return true;
}

// A pool that is sized once asks for much, and then for less and less until it reaches its request.
static bool may_settle(const struct spool_event *event)
{
    return frameworks[event->pool].sized_once && !pool_call.constructor &&
           event->size > pool_call.least + pool_call.least / 8 + 2 * MIB;
}

// It is left to do so where the reserve would not be enough, or so nearly all needed that libraries would
// then starve. One that asks for the same again is not settling.
static bool pool_will_settle(const struct spool_event *event)
{
    uint64_t free_bytes = gpus_free_bytes(event->device);
    if (!may_settle(event) || !pool_call.least || free_bytes == UNKNOWN_BYTES ||
        event->size <= free_bytes + reserve_size(event->device) / 2 || event->size == thread.refused_size)
        return false;
    thread.refused_size = event->size;
    return true;
}

// What other pools gave to one that may settle, they would never get back.
static bool may_flush_for(const struct starved_call *call)
{
    return call->data->context && !may_settle(&call->event);
}

// The pool whose lock this thread may hold, or 0. No pool makes streams under its lock.
static enum framework_id pool_entered(const struct starved_call *call)
{
    enum framework_id pool = FRAMEWORK_NONE;
    if (pool_call.stage != STAGE_OUTSIDE)
        return pool_call.pool;
    if (call->event.kind != KIND_STREAM)
        adapters_claim(KIND_PLAIN, &call->stack, &pool);
    return pool;
}

static bool repeats(struct attempt *attempt, enum rescue_outcome means, const char *pool, uint64_t freed)
{
    attempt->progress |= freed > 0;
    CUresult status = attempt->call->repeat(attempt->call);
    if (status != CUDA_SUCCESS) {
        if (status != CUDA_ERROR_OUT_OF_MEMORY && attempt->outcome == UNRESCUED)
            attempt->outcome = UNRESCUED_REFUSED;
        return false;
    }
    *attempt =
        (struct attempt){attempt->call, freed ? means : RESCUED_BY_REPEATING, freed ? pool : NULL, freed};
    return true;
}

static bool must_wait(const struct attempt *attempt)
{
    return attempt->outcome == UNRESCUED_CAPTURE || attempt->outcome == UNRESCUED_BUSY;
}

static bool try_pools(struct attempt *attempt, int64_t patience_us)
{
    const struct starved_call *call = attempt->call;
    const struct spool_event *event = &call->event;
    enum framework_id entered = pool_entered(call);
    for (enum framework_id pool = 1; pool < FRAMEWORK_COUNT && !must_wait(attempt); pool++) {
        if (!flush_is_offered(pool) || pool == event->pool)
            continue;
        uint64_t before = gpus_free_bytes(event->device);
        // A capture may need the lock of the pool that was entered, so there is no waiting for one.
        enum rescue_outcome outcome = pool == entered ? UNRESCUED_INSIDE_POOL
                                      : entered && captures_are_open()
                                          ? UNRESCUED_CAPTURE
                                          : flush_pool(pool, call->data->context, patience_us);
        if (outcome != RESCUED_BY_POOL) {
            attempt->outcome = outcome;
            attempt->pool = frameworks[pool].name;
        } else if (repeats(attempt, outcome, frameworks[pool].name,
                           sub_saturating(gpus_free_bytes(event->device), before))) {
            return true;
        }
    }
    return false;
}

// A call that names no GPU may be making a context on any.
static struct reserve_gift ask_reserves(int device)
{
    if (is_gpu(device))
        return reserve_ask(device);
    struct reserve_gift last = {0};
    int count = 0;
    (void)gpus_driver.cuDeviceGetCount(&count);
    for (device = 0; device < MIN(count, MOST_GPUS); device++) {
        struct reserve_gift gift = reserve_ask(device);
        last = gift.bytes ? gift : last;
    }
    return last;
}

// The reserve may have gone to another call just before the asking, or have been taken again just after it.
static bool try_reserve(struct attempt *attempt)
{
    for (bool first = true;; first = false) {
        struct reserve_gift gift = ask_reserves(attempt->call->event.device);
        if (!gift.bytes && !first)
            return false;
        if (repeats(attempt, gift.from_neighbour ? RESCUED_BY_NEIGHBOUR : RESCUED_BY_RESERVE, NULL,
                    gift.bytes))
            return true;
    }
}

static struct attempt make_room(const struct starved_call *call)
{
    if (!call->repeat) {
        // The program may try again by itself.
        ask_reserves(call->event.device);
        return (struct attempt){call, UNRESCUED_UNREPEATABLE};
    }
    for (int round = 0;; round++) {
        struct attempt attempt = {call, UNRESCUED};
        int64_t since_us = clock_now_us();
        if ((may_flush_for(call) && try_pools(&attempt, round ? LAST_PATIENCE_US : FIRST_PATIENCE_US)) ||
            try_reserve(&attempt)) {
            waited_in_vain = false;
            return attempt;
        }
        if (clock_now_us() - since_us >= LAST_PATIENCE_US)
            waited_in_vain = true;
        if (round == MOST_ROUNDS || (must_wait(&attempt) ? round || waited_in_vain : !attempt.progress))
            return attempt;
    }
}

static void record(const struct attempt *attempt, enum event_type type)
{
    struct spool_event event = attempt->call->event;
    event.record.type = type;
    event.kind = KIND_NONE;
    event.address = attempt->freed;
    event.status = (int32_t)attempt->outcome;
    event.free_bytes = gpus_free_bytes(event.device);
    spool_event(&event, attempt->call->data->functionName, attempt->pool);
}

bool rescue(const struct starved_call *call)
{
    uint64_t total = gpus_announce(call->event.device);
    if ((total && call->event.size > total) || pool_will_retry(&call->event) ||
        pool_will_settle(&call->event))
        return false;
    record(&(struct attempt){call}, EVENT_STARVED);
    struct attempt attempt = make_room(call);
    record(&attempt, EVENT_RESCUE);
    return attempt.outcome < UNRESCUED;
}
