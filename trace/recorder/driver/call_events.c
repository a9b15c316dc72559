#include "trace/recorder/driver/call_events.h"

#include "lib/text.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/kernel_stacks.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/stacks/origin.h"

const struct call *call_of(CUpti_CallbackId id)
{
    const struct call *call = handle_call(id);
    return call ? call : memory_call(id);
}

bool call_read(const struct call *call, const CUpti_CallbackData *data, bool succeeded,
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

const void *call_handle(const struct call *call, const CUpti_CallbackData *data)
{
    return *(const void *const *)((const char *)data->functionParams + call->handle_at);
}

void call_size_launch(const struct call *call, const CUpti_CallbackData *data, struct spool_event *event)
{
    if (!call || call->measure != MEASURE_FIRST || !text_starts(data->functionName, "cuLaunch"))
        return;
    uint64_t need = kernel_stacks_need(call_handle(call, data), event->device);
    event->size = need > gpus_free_bytes(event->device) ? need : 0;
}

void call_find_pool(struct spool_event *event, const struct native_stack *stack)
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

void call_record(struct spool_event *event, const CUpti_CallbackData *data, const char *text)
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
        call_find_pool(event, &stack);
    event->in_request = pool_call.stage != STAGE_OUTSIDE;
    spool_event(event, unmade ? pool_call.constructor : data->functionName, text);
    pool_call = outer;
}
