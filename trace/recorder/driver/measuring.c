#include "trace/recorder/driver/measuring.h"

#include "lib/text.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/gpus.h"

enum {
    SEEN_SLOTS = 1 << 16,
    LATELY_SLOTS = 1 << 9,
};

// The kernels and graphs that have been measured. Forgetting one only costs another measurement.
static _Atomic spool_id seen[SEEN_SLOTS];
// The busy ones among them, on one page that stays in the processor's cache.
static _Atomic spool_id seen_lately[LATELY_SLOTS];
// Part of every key, so that a rise forgets them all.
static atomic_uint generation;
static atomic_bool graphs_allocate;

static _Thread_local struct {
    const void *measuring; // the parameters of the call that is being measured
    int16_t device;
    enum kind kind;
    size_t stack_limit;
} thread;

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

// This runs for every kernel launch, so the common way through it makes no driver call.
bool measuring_is_due(CUpti_CallbackId id, const struct call *call, const CUpti_CallbackData *data)
{
    if (call->measure != MEASURE_FIRST)
        return call->measure == MEASURE_ALWAYS;
    return is_new(id, data, (uintptr_t)call_handle(call, data)) ||
           (call->kind == KIND_GRAPH_EXEC && graphs_allocate);
}

bool measuring_is_on(void)
{
    return thread.measuring;
}

void measuring_begin(const CUpti_CallbackData *data, const struct spool_event *event)
{
    thread.measuring = data->functionParams;
    thread.device = event->device;
    thread.kind = event->kind;
    thread.stack_limit = kind_is_handle(event->kind) ? stack_limit() : 0;
    meter_begin(event->device);
}

int64_t measuring_end(const CUpti_CallbackData *data)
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

void measuring_forget_kernels(void)
{
    generation++;
}

void measuring_notice_graph_memory(void)
{
    graphs_allocate = true;
}
