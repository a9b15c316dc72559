// The calls that take and return memory.
#include <stdatomic.h>
#include <string.h>

#include "standin.h"

// One pool stands for all the stream-ordered ones, and it holds just what is in use.
static _Atomic uint64_t async_bytes, async_limit;

static uint64_t pages(uint64_t size)
{
    return (size + 2 * MIB - 1) / (2 * MIB) * 2 * MIB;
}

static CUresult take_device(void *result, uint64_t size)
{
    return size ? standin_take(result, size, size > MIB ? pages(size) : size) : CUDA_ERROR_INVALID_VALUE;
}

static CUresult take_pitched(CUdeviceptr *result, size_t *pitch, size_t width, size_t height)
{
    *pitch = (width + 511) / 512 * 512;
    return take_device(result, *pitch * height);
}

static bool is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return stream && cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status;
}

static CUresult take_async(CUdeviceptr *result, size_t size, CUstream stream)
{
    uint64_t cost = is_capturing(stream) ? 0 : pages(size);
    if (async_limit && async_bytes + cost > async_limit)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult status = standin_take(result, size, cost);
    async_bytes += status == CUDA_SUCCESS ? cost : 0;
    return status;
}

static CUresult make_pool(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    async_limit = properties ? properties->maxSize : 0;
    return standin_take(pool, 0, 0);
}

static CUresult give_async(CUdeviceptr address, CUstream stream)
{
    async_bytes -= is_capturing(stream) ? 0 : pages(standin_size(address));
    return standin_give(address);
}

static CUresult open_shared(CUdeviceptr *result, CUipcMemHandle handle)
{
    uint64_t size;
    memcpy(&size, &handle, sizeof size);
    return standin_take(result, size, 0);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    uint64_t size = standin_size(dptr);
    memcpy(pHandle, &size, sizeof size);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    if (standin_gpu() < 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    *total = standin_capacity();
    *free = *total - standin_used(standin_gpu()) - standin_others(standin_gpu());
    return CUDA_SUCCESS;
}

TRACED(cuStreamGetId, (CUstream hStream, unsigned long long *streamId), CUDA_SUCCESS, hStream, streamId)

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)data = standin_gpu();
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)data = CU_MEMORYTYPE_DEVICE;
    else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)data = standin_size(ptr);
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE)
        *(void **)data = (void *)&async_bytes;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value)
{
    *(cuuint64_t *)value = async_bytes;
    return attr == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value)
{
    return CUDA_SUCCESS;
}

#define GIVE(handle) standin_give((uintptr_t)(handle))

// clang-format off
TRACED(cuMemAlloc_v2, (CUdeviceptr *dptr, size_t bytesize), take_device(dptr, bytesize), dptr, bytesize)
TRACED(cuMemAllocPitch_v2, (CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height, unsigned ElementSizeBytes),
       take_pitched(dptr, pPitch, WidthInBytes, Height), dptr, pPitch, WidthInBytes, Height, ElementSizeBytes)
TRACED(cuMemAllocManaged, (CUdeviceptr *dptr, size_t bytesize, unsigned flags), standin_take(dptr, bytesize, 0), dptr, bytesize, flags)
TRACED(cuMemFree_v2, (CUdeviceptr dptr), standin_give(dptr), dptr)

TRACED(cuMemPoolCreate, (CUmemoryPool *pool, const CUmemPoolProps *poolProps), make_pool(pool, poolProps), pool, poolProps)
TRACED(cuMemPoolDestroy, (CUmemoryPool pool), GIVE(pool), pool)
TRACED(cuMemAllocAsync, (CUdeviceptr *dptr, size_t bytesize, CUstream hStream), take_async(dptr, bytesize, hStream), dptr, bytesize, hStream)
TRACED(cuMemAllocFromPoolAsync, (CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream),
       take_async(dptr, bytesize, hStream), dptr, bytesize, pool, hStream)
TRACED(cuMemFreeAsync, (CUdeviceptr dptr, CUstream hStream), give_async(dptr, hStream), dptr, hStream)

TRACED(cuMemAddressReserve, (CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr, unsigned long long flags),
       standin_take(ptr, size, 0), ptr, size, alignment, addr, flags)
TRACED(cuMemAddressFree, (CUdeviceptr ptr, size_t size), standin_give(ptr), ptr, size)
TRACED(cuMemCreate, (CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop, unsigned long long flags),
       size == pages(size) ? take_device(handle, size) : CUDA_ERROR_INVALID_VALUE, handle, size, prop, flags)
TRACED(cuMemRelease, (CUmemGenericAllocationHandle handle), standin_give(handle), handle)
TRACED(cuMemMap, (CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags),
       standin_map(ptr, size, handle), ptr, size, offset, handle, flags)
TRACED(cuMemUnmap, (CUdeviceptr ptr, size_t size), standin_unmap(ptr, size), ptr, size)
TRACED(cuMemSetAccess, (CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count), CUDA_SUCCESS, ptr, size, desc, count)

TRACED(cuMemAllocHost_v2, (void **pp, size_t bytesize), standin_take(pp, bytesize, 0), pp, bytesize)
TRACED(cuMemHostAlloc, (void **pp, size_t bytesize, unsigned Flags), standin_take(pp, bytesize, 0), pp, bytesize, Flags)
TRACED(cuMemFreeHost, (void *p), GIVE(p), p)
TRACED(cuMemHostRegister_v2, (void *p, size_t bytesize, unsigned Flags), CUDA_SUCCESS, p, bytesize, Flags)
TRACED(cuMemHostUnregister, (void *p), CUDA_SUCCESS, p)

TRACED(cuArrayCreate_v2, (CUarray *pHandle, const CUDA_ARRAY_DESCRIPTOR *pAllocateArray), take_device(pHandle, 2 * MIB), pHandle, pAllocateArray)
TRACED(cuArray3DCreate_v2, (CUarray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pAllocateArray), take_device(pHandle, 2 * MIB), pHandle, pAllocateArray)
TRACED(cuMipmappedArrayCreate, (CUmipmappedArray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pMipmappedArrayDesc, unsigned numMipmapLevels),
       take_device(pHandle, 2 * MIB), pHandle, pMipmappedArrayDesc, numMipmapLevels)
TRACED(cuArrayDestroy, (CUarray hArray), GIVE(hArray), hArray)
TRACED(cuMipmappedArrayDestroy, (CUmipmappedArray hMipmappedArray), GIVE(hMipmappedArray), hMipmappedArray)

TRACED(cuIpcOpenMemHandle_v2, (CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags), open_shared(pdptr, handle), pdptr, handle, Flags)
TRACED(cuIpcCloseMemHandle, (CUdeviceptr dptr), standin_give(dptr), dptr)

TRACED(cuGraphAddMemAllocNode, (CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies, size_t numDependencies, CUDA_MEM_ALLOC_NODE_PARAMS *nodeParams),
       standin_take(&nodeParams->dptr, nodeParams->bytesize, 0), phGraphNode, hGraph, dependencies, numDependencies, nodeParams)
TRACED(cuGraphAddMemFreeNode, (CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies, size_t numDependencies, CUdeviceptr dptr),
       standin_give(dptr), phGraphNode, hGraph, dependencies, numDependencies, dptr)

TRACED(cuMemPoolTrimTo, (CUmemoryPool pool, size_t minBytesToKeep), CUDA_SUCCESS, pool, minBytesToKeep)
TRACED(cuMemcpyDtoD_v2, (CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount), CUDA_SUCCESS, dstDevice, srcDevice, ByteCount)
