// The driver calls that make and destroy handles, and those that take memory without saying so.
#include "lib/array.h"
#include "trace/recorder/driver/calls.h"
#include "trace/recorder/driver/places.h"

static bool read_nothing(const void *parameters, bool succeeded, struct spool_event *event)
{
    return true;
}

static bool read_captured(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuStreamEndCapture_params *call = parameters;
    event->address = succeeded && call->phGraph ? (uintptr_t)*call->phGraph : 0;
    return !succeeded || event->address;
}

static bool read_device(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->device = (int16_t)((const cuDevicePrimaryCtxRetain_params *)parameters)->dev;
    return true;
}

static bool read_green_context(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->device = (int16_t)((const cuGreenCtxCreate_params *)parameters)->dev;
    return true;
}

static bool read_new_pool(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemPoolCreate_params *call = parameters;
    if (succeeded)
        places_note_pool(*call->pool, call->poolProps->location, call->poolProps->allocType);
    return call_read_result(parameters, succeeded, event);
}

// The driver's own pools are never made, only asked for.
static bool read_given_pool(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemGetMemPool_params *call = parameters;
    if (succeeded)
        places_note_pool(*call->pool, call->location ? *call->location : (CUmemLocation){0}, call->type);
    return false;
}

static bool read_limit(const void *parameters, bool succeeded, struct spool_event *event)
{
    if (((const cuCtxSetLimit_params *)parameters)->limit == CU_LIMIT_STACK_SIZE)
        event->kind = KIND_STACKS;
    return true;
}

#define MAKES(name, kind) [CUPTI_DRIVER_TRACE_CBID_##name] = {EVENT_ALLOCATE, kind, call_read_result}
#define DESTROYS(name, kind) [CUPTI_DRIVER_TRACE_CBID_##name] = {EVENT_FREE, kind, call_read_first}
#define COSTS(name, kind) [CUPTI_DRIVER_TRACE_CBID_##name] = {CALL_SILENT, kind, read_nothing}
#define FIRST_USE(name, kind, handle)                                                                        \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {CALL_SILENT, kind, read_nothing, MEASURE_FIRST,                      \
                                        .handle_at = offsetof(name##_params, handle)}
#define LOADS(name, handle) FIRST_USE(name, KIND_MODULE, handle)
#define LAUNCHES(name) LOADS(name, f), LOADS(name##_ptsz, f)
#define WAITS(name) [CUPTI_DRIVER_TRACE_CBID_##name] = {CALL_SILENT, KIND_NONE, read_nothing, MEASURE_TIMED}

// A context's own birth and end come as resource callbacks, however it was made.
static const struct call calls[] = {
    CALL(cuDevicePrimaryCtxRetain) = {CALL_SILENT, KIND_CONTEXT, read_device},
    CALL(cuGreenCtxCreate) = {CALL_SILENT, KIND_CONTEXT, read_green_context},
    COSTS(cuGreenCtxDestroy, KIND_CONTEXT),
    CALL(cuCtxSetLimit) = {CALL_SILENT, KIND_MODULE, read_limit},

    MAKES(cuStreamCreate, KIND_STREAM),
    MAKES(cuStreamCreateWithPriority, KIND_STREAM),
    MAKES(cuGreenCtxStreamCreate, KIND_STREAM),
    DESTROYS(cuStreamDestroy_v2, KIND_STREAM),
    // Events live in host memory, and some programs make one for every step.
    CALL(cuEventCreate) = {EVENT_ALLOCATE, KIND_EVENT, call_read_result, MEASURE_NEVER},
    CALL(cuIpcOpenEventHandle) = {EVENT_ALLOCATE, KIND_EVENT, call_read_result, MEASURE_NEVER},
    CALL(cuEventDestroy_v2) = {EVENT_FREE, KIND_EVENT, call_read_first, MEASURE_NEVER},
    CALL(cuMemPoolCreate) = {EVENT_ALLOCATE, KIND_MEMORY_POOL, read_new_pool},
    CALL(cuMemGetDefaultMemPool) = {EVENT_ALLOCATE, KIND_MEMORY_POOL, read_given_pool, MEASURE_NEVER},
    CALL(cuMemGetMemPool) = {EVENT_ALLOCATE, KIND_MEMORY_POOL, read_given_pool, MEASURE_NEVER},
    MAKES(cuMemPoolImportFromShareableHandle, KIND_MEMORY_POOL),
    DESTROYS(cuMemPoolDestroy, KIND_MEMORY_POOL),
    COSTS(cuMemPoolTrimTo, KIND_MEMORY_POOL),

    MAKES(cuModuleLoad, KIND_MODULE),
    MAKES(cuModuleLoadData, KIND_MODULE),
    MAKES(cuModuleLoadDataEx, KIND_MODULE),
    MAKES(cuModuleLoadFatBinary, KIND_MODULE),
    MAKES(cuLibraryLoadData, KIND_MODULE),
    MAKES(cuLibraryLoadFromFile, KIND_MODULE),
    DESTROYS(cuModuleUnload, KIND_MODULE),
    DESTROYS(cuLibraryUnload, KIND_MODULE),
    // Code is loaded lazily, by whichever of these first needs it.
    COSTS(cuModuleGetFunction, KIND_MODULE),
    COSTS(cuModuleGetGlobal_v2, KIND_MODULE),
    COSTS(cuLibraryGetModule, KIND_MODULE),
    COSTS(cuLibraryGetGlobal, KIND_MODULE),
    COSTS(cuLibraryGetManaged, KIND_MODULE),
    LOADS(cuKernelGetFunction, kernel),
    LOADS(cuFuncLoad, function),
    LOADS(cuFuncSetAttribute, hfunc),
    LOADS(cuFuncGetAttribute, hfunc),
    LOADS(cuKernelGetAttribute, kernel),
    LOADS(cuKernelSetAttribute, kernel),
    LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessor, func),
    LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, func),
    LAUNCHES(cuLaunchKernel),
    LAUNCHES(cuLaunchCooperativeKernel),
    LAUNCHES(cuLaunchKernelEx),

    MAKES(cuGraphCreate, KIND_GRAPH),
    MAKES(cuGraphClone, KIND_GRAPH),
    CALL(cuStreamEndCapture) = {EVENT_ALLOCATE, KIND_GRAPH, read_captured},
    CALL(cuStreamEndCapture_ptsz) = {EVENT_ALLOCATE, KIND_GRAPH, read_captured},
    DESTROYS(cuGraphDestroy, KIND_GRAPH),
    MAKES(cuGraphInstantiate, KIND_GRAPH_EXEC),
    MAKES(cuGraphInstantiate_v2, KIND_GRAPH_EXEC),
    MAKES(cuGraphInstantiateWithFlags, KIND_GRAPH_EXEC),
    MAKES(cuGraphInstantiateWithParams, KIND_GRAPH_EXEC),
    MAKES(cuGraphInstantiateWithParams_ptsz, KIND_GRAPH_EXEC),
    DESTROYS(cuGraphExecDestroy, KIND_GRAPH_EXEC),
    COSTS(cuGraphUpload, KIND_GRAPH_EXEC),
    COSTS(cuGraphUpload_ptsz, KIND_GRAPH_EXEC),
    COSTS(cuDeviceGraphMemTrim, KIND_GRAPH_EXEC),
    FIRST_USE(cuGraphLaunch, KIND_GRAPH_EXEC, hGraph),
    FIRST_USE(cuGraphLaunch_ptsz, KIND_GRAPH_EXEC, hGraphExec),

    COSTS(cuMemSetAccess, KIND_MAPPING),
    COSTS(cuCtxEnablePeerAccess, KIND_MAPPING),
    WAITS(cuCtxSynchronize),
    WAITS(cuStreamSynchronize),
    WAITS(cuStreamSynchronize_ptsz),
    WAITS(cuEventSynchronize),
    WAITS(cuMemGetInfo_v2),
    WAITS(cuCtxSynchronize_v2),
};

const struct call *handle_call(CUpti_CallbackId id)
{
    return id < COUNT_OF(calls) && calls[id].read ? &calls[id] : NULL;
}
