// The driver calls that take or return memory.
#include "lib/array.h"
#include "lib/size.h"
#include "trace/recorder/driver/calls.h"
#include "trace/recorder/driver/places.h"
#include "trace/recorder/gpus.h"

// A call that fails may have been given null pointers.
#define RESULT(pointer) (succeeded ? (uint64_t)(uintptr_t) * (pointer) : 0)

bool call_read_first(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->address = *(const uint64_t *)parameters;
    return event->address;
}

static bool read_range(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemUnmap_params *call = parameters;
    event->address = call->ptr;
    event->size = call->size;
    return true;
}

// Most calls that allocate start as cuMemAlloc does.
static bool read_sized(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemAlloc_v2_params *call = parameters;
    event->address = RESULT(call->dptr);
    event->size = call->bytesize;
    return !succeeded || event->address;
}

static bool read_pitched(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemAllocPitch_v2_params *call = parameters;
    event->address = RESULT(call->dptr);
    event->size = (succeeded ? *call->pPitch : call->WidthInBytes) * call->Height;
    return true;
}

// The stream and the pool, not the current context, decide where stream-ordered memory lies.
static bool read_async_on(const void *parameters, bool succeeded, CUstream stream, struct spool_event *event)
{
    if (!read_sized(parameters, succeeded, event))
        return false;
    event->stream = (uintptr_t)stream;
    event->context = 0;
    CUstreamCaptureStatus capture;
    // Asking about the legacy stream would break another stream's capture.
    if (event->kind == KIND_ASYNC && stream && stream != CU_STREAM_LEGACY &&
        gpus_driver.cuStreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
        capture == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        event->kind = KIND_GRAPH_NODE;
    int device;
    if (succeeded && event->kind == KIND_ASYNC &&
        gpus_driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, event->address) ==
            CUDA_SUCCESS)
        event->device = (int16_t)device;
    return true;
}

static bool read_async(const void *parameters, bool succeeded, struct spool_event *event)
{
    CUstream stream = ((const cuMemAllocAsync_params *)parameters)->hStream;
    return read_async_on(parameters, succeeded, stream ? stream : (CUstream)event->stream, event);
}

static bool read_from_pool(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemAllocFromPoolAsync_params *call = parameters;
    places_locate(call->pool, event);
    return read_async_on(parameters, succeeded, call->hStream ? call->hStream : (CUstream)event->stream,
                         event);
}

static bool read_free_async(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemFreeAsync_params *call = parameters;
    if (call->hStream)
        event->stream = (uintptr_t)call->hStream;
    return call_read_first(parameters, succeeded, event);
}

static bool read_physical(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMemCreate_params *call = parameters;
    event->address = RESULT(call->handle);
    event->size = call->size;
    event->context = 0;
    if (call->prop)
        event->device = place_device(call->prop->location);
    return true;
}

static bool read_reserve(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->context = 0;
    return read_sized(parameters, succeeded, event);
}

static bool read_mapping(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->physical = ((const cuMemMap_params *)parameters)->handle;
    return read_range(parameters, succeeded, event);
}

bool call_read_result(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->address = RESULT(*(const uint64_t *const *)parameters);
    // Libraries and memory pools belong to no context.
    if (event->kind != KIND_STREAM && event->kind != KIND_EVENT && event->kind != KIND_GRAPH_EXEC)
        event->context = 0;
    return true;
}

static bool read_imported(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->address = RESULT(((const cuIpcOpenMemHandle_v2_params *)parameters)->pdptr);
    size_t size;
    if (succeeded && gpus_driver.cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                                       event->address) == CUDA_SUCCESS)
        event->size = size;
    return true;
}

static uint64_t element_size(CUarray_format format, unsigned channels)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 2 * (uint64_t)channels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4 * (uint64_t)channels;
    case CU_AD_FORMAT_BC1_UNORM ... CU_AD_FORMAT_BC7_UNORM_SRGB:
        return 1;
    default:
        return channels;
    }
}

// The size of the elements: the driver does not tell its padding.
static uint64_t array_size(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < MIN(MAX(levels, 1), 32); level++)
        elements += MAX(shape->Width >> level, 1) * MAX(shape->Height >> level, 1) *
                    MAX(shape->Depth >> (layers ? 0 : level), 1);
    return elements * element_size(shape->Format, shape->NumChannels);
}

static bool read_array(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuArrayCreate_v2_params *call = parameters;
    const CUDA_ARRAY_DESCRIPTOR *shape = call->pAllocateArray;
    event->address = RESULT(call->pHandle);
    if (shape)
        event->size = shape->Width * MAX(shape->Height, 1) * element_size(shape->Format, shape->NumChannels);
    return true;
}

static bool read_array_3d(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuArray3DCreate_v2_params *call = parameters;
    event->address = RESULT(call->pHandle);
    event->size = array_size(call->pAllocateArray, 1);
    return true;
}

static bool read_mipmap(const void *parameters, bool succeeded, struct spool_event *event)
{
    const cuMipmappedArrayCreate_params *call = parameters;
    event->address = RESULT(call->pHandle);
    event->size = array_size(call->pMipmappedArrayDesc, call->numMipmapLevels);
    return true;
}

static bool read_node(const CUmemPoolProps *pool, size_t size, CUdeviceptr address, struct spool_event *event)
{
    event->device = place_device(pool->location);
    event->size = size;
    event->address = address;
    event->context = 0;
    return true;
}

static bool read_allocation_node(const void *parameters, bool succeeded, struct spool_event *event)
{
    const CUDA_MEM_ALLOC_NODE_PARAMS *node = ((const cuGraphAddMemAllocNode_params *)parameters)->nodeParams;
    return !node || read_node(&node->poolProps, node->bytesize, succeeded ? node->dptr : 0, event);
}

static bool read_free_node(const void *parameters, bool succeeded, struct spool_event *event)
{
    event->address = ((const cuGraphAddMemFreeNode_params *)parameters)->dptr;
    return true;
}

static bool read_any_node(const CUgraphNodeParams *node, bool succeeded, struct spool_event *event)
{
    if (node && node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return read_node(&node->alloc.poolProps, node->alloc.bytesize, succeeded ? node->alloc.dptr : 0,
                         event);
    if (!node || node->type != CU_GRAPH_NODE_TYPE_MEM_FREE)
        return false;
    event->record.type = EVENT_FREE;
    event->address = node->free.dptr;
    return true;
}

static bool read_added_node(const void *parameters, bool succeeded, struct spool_event *event)
{
    return read_any_node(((const cuGraphAddNode_params *)parameters)->nodeParams, succeeded, event);
}

static bool read_added_node_v2(const void *parameters, bool succeeded, struct spool_event *event)
{
    return read_any_node(((const cuGraphAddNode_v2_params *)parameters)->nodeParams, succeeded, event);
}

#define TAKES(name, kind, read) [CUPTI_DRIVER_TRACE_CBID_##name] = {EVENT_ALLOCATE, kind, read}
#define RETURNS(name, kind, read) [CUPTI_DRIVER_TRACE_CBID_##name] = {EVENT_FREE, kind, read}
// These take a microsecond, and their pool says when it has grown.
#define ON_STREAM(name, type, read)                                                                          \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {type, KIND_ASYNC, read, MEASURE_NEVER},                              \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptsz] = {type, KIND_ASYNC, read, MEASURE_NEVER, true}

static const struct call calls[] = {
    TAKES(cuMemAlloc_v2, KIND_PLAIN, read_sized),
    TAKES(cuMemAllocPitch_v2, KIND_PITCHED, read_pitched),
    TAKES(cuMemAllocManaged, KIND_MANAGED, read_sized),
    RETURNS(cuMemFree_v2, KIND_PLAIN, call_read_first),

    ON_STREAM(cuMemAllocAsync, EVENT_ALLOCATE, read_async),
    ON_STREAM(cuMemAllocFromPoolAsync, EVENT_ALLOCATE, read_from_pool),
    ON_STREAM(cuMemFreeAsync, EVENT_FREE, read_free_async),

    TAKES(cuMemAddressReserve, KIND_RANGE, read_reserve),
    RETURNS(cuMemAddressFree, KIND_RANGE, read_range),
    TAKES(cuMemCreate, KIND_PHYSICAL, read_physical),
    RETURNS(cuMemRelease, KIND_PHYSICAL, call_read_first),
    CALL(cuMemRetainAllocationHandle) = {SPOOL_RETAIN, KIND_PHYSICAL, call_read_result, MEASURE_NEVER},
    TAKES(cuMemMap, KIND_MAPPING, read_mapping),
    RETURNS(cuMemUnmap, KIND_MAPPING, read_range),

    TAKES(cuMemAllocHost_v2, KIND_PINNED, read_sized),
    TAKES(cuMemHostAlloc, KIND_PINNED, read_sized),
    TAKES(cuMemHostAlloc_v2, KIND_PINNED, read_sized),
    RETURNS(cuMemFreeHost, KIND_PINNED, call_read_first),
    TAKES(cuMemHostRegister, KIND_REGISTERED, read_range),
    TAKES(cuMemHostRegister_v2, KIND_REGISTERED, read_range),
    RETURNS(cuMemHostUnregister, KIND_REGISTERED, call_read_first),

    TAKES(cuArrayCreate_v2, KIND_ARRAY, read_array),
    TAKES(cuArray3DCreate_v2, KIND_ARRAY, read_array_3d),
    TAKES(cuMipmappedArrayCreate, KIND_ARRAY, read_mipmap),
    RETURNS(cuArrayDestroy, KIND_ARRAY, call_read_first),
    RETURNS(cuMipmappedArrayDestroy, KIND_ARRAY, call_read_first),

    TAKES(cuIpcOpenMemHandle, KIND_IMPORTED, read_imported),
    TAKES(cuIpcOpenMemHandle_v2, KIND_IMPORTED, read_imported),
    TAKES(cuMemPoolImportPointer, KIND_IMPORTED, read_imported),
    TAKES(cuExternalMemoryGetMappedBuffer, KIND_IMPORTED, read_imported),
    TAKES(cuMemImportFromShareableHandle, KIND_IMPORTED_HANDLE, call_read_result),
    RETURNS(cuIpcCloseMemHandle, KIND_IMPORTED, call_read_first),

    TAKES(cuGraphAddMemAllocNode, KIND_GRAPH_NODE, read_allocation_node),
    RETURNS(cuGraphAddMemFreeNode, KIND_GRAPH_NODE, read_free_node),
    TAKES(cuGraphAddNode, KIND_GRAPH_NODE, read_added_node),
    TAKES(cuGraphAddNode_v2, KIND_GRAPH_NODE, read_added_node_v2),
    TAKES(cuGraphAddNode_v3, KIND_GRAPH_NODE, read_added_node_v2),
};

const struct call *memory_call(CUpti_CallbackId id)
{
    return id < COUNT_OF(calls) && calls[id].read ? &calls[id] : NULL;
}
