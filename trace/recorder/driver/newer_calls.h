// A program may use a newer driver than the headers that gpumem was built with. A call's id and parameters
// never change, so those that came after CUDA 12.3 are declared here. cli/test_cuda_headers holds them to the
// newest headers.
#pragma once

#include <cupti.h>

// The newest headers keep its number and not its name.
#define CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc_v2 271

// CUDA_MEMCPY3D_BATCH_OP
struct batched_copy {
    struct batched_operand {
        int type;
        CUdeviceptr pointer;
        size_t row_length, layer_height; // 0 where there is no padding
        CUmemLocation hint;
    } source, destination;
    size_t width, height, depth;
    unsigned order, flags;
};

enum {
    BATCHED_OPERAND_POINTER = 1,
    LOCATION_LOCALITY_DOMAIN = 6,
    ALLOCATION_MANAGED = 2,
};

#if CUDA_VERSION >= 13050
_Static_assert(sizeof(struct batched_copy) == sizeof(CUDA_MEMCPY3D_BATCH_OP) &&
                   offsetof(struct batched_copy, width) == offsetof(CUDA_MEMCPY3D_BATCH_OP, extent) &&
                   offsetof(struct batched_operand, pointer) == offsetof(CUmemcpy3DOperand, op.ptr.ptr) &&
                   (int)BATCHED_OPERAND_POINTER == CU_MEMCPY_OPERAND_TYPE_POINTER &&
                   (int)LOCATION_LOCALITY_DOMAIN == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN &&
                   (int)ALLOCATION_MANAGED == CU_MEM_ALLOCATION_TYPE_MANAGED,
               "these differ from the headers");
#else
// Macros, so that they do not clash with headers that have some of the names.
#define CUPTI_DRIVER_TRACE_CBID_cuFuncLoad 742
#define CUPTI_DRIVER_TRACE_CBID_cuGreenCtxCreate 743
#define CUPTI_DRIVER_TRACE_CBID_cuGreenCtxDestroy 744
#define CUPTI_DRIVER_TRACE_CBID_cuGreenCtxStreamCreate 758
#define CUPTI_DRIVER_TRACE_CBID_cuMemBatchDecompressAsync 761
#define CUPTI_DRIVER_TRACE_CBID_cuMemBatchDecompressAsync_ptsz 762
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync 776
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync_ptsz 777
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DBatchAsync 778
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DBatchAsync_ptsz 779
#define CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2 795
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync_v2 796
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync_v2_ptsz 797
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DBatchAsync_v2 798
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DBatchAsync_v2_ptsz 799
#define CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2 800
#define CUPTI_DRIVER_TRACE_CBID_cuMemGetDefaultMemPool 801
#define CUPTI_DRIVER_TRACE_CBID_cuMemGetMemPool 802
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyWithAttributesAsync 837
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpyWithAttributesAsync_ptsz 838
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DWithAttributesAsync 839
#define CUPTI_DRIVER_TRACE_CBID_cuMemcpy3DWithAttributesAsync_ptsz 840
#define CUPTI_DRIVER_TRACE_CBID_cuStreamBeginRecaptureToGraph 846
#define CUPTI_DRIVER_TRACE_CBID_cuStreamBeginRecaptureToGraph_ptsz 847
#define CUPTI_DRIVER_TRACE_CBID_cuGraphAddNode_v3 863

// Each has its call's parameters as far as the last that is read.
// clang-format off
struct newer_load { CUfunction function; };
struct newer_wait { CUcontext ctx; };
struct newer_green_context { void *phCtx, *desc; CUdevice dev; };
struct newer_green_stream { CUstream *phStream; void *greenCtx; unsigned flags; };
struct newer_pool_query { CUmemoryPool *pool; CUmemLocation *location; CUmemAllocationType type; };
struct newer_decompression { void *paramsArray; size_t count; unsigned flags; size_t *errorIndex; CUstream stream; };
struct newer_batch { CUdeviceptr *dsts, *srcs; size_t *sizes, count; void *attrs; size_t *attrsIdxs, numAttrs, *failIdx; CUstream hStream; };
struct newer_batch_v2 { CUdeviceptr *dsts, *srcs; size_t *sizes, count; void *attrs; size_t *attrsIdxs, numAttrs; CUstream hStream; };
struct newer_batch_3d { size_t numOps; void *opList; size_t *failIdx; unsigned long long flags; CUstream hStream; };
struct newer_batch_3d_v2 { size_t numOps; void *opList; unsigned long long flags; CUstream hStream; };
struct newer_copy { CUdeviceptr dst, src; size_t size; void *attr; CUstream hStream; };
struct newer_copy_3d { void *op; unsigned long long flags; CUstream hStream; };
struct newer_recapture { CUstream hStream; };
// clang-format on

#define cuFuncLoad_params struct newer_load
#define cuCtxSynchronize_v2_params struct newer_wait
#define cuGreenCtxCreate_params struct newer_green_context
#define cuGreenCtxStreamCreate_params struct newer_green_stream
#define cuMemGetMemPool_params struct newer_pool_query
#define cuMemBatchDecompressAsync_params struct newer_decompression
#define cuMemcpyBatchAsync_params struct newer_batch
#define cuMemcpyBatchAsync_v2_params struct newer_batch_v2
#define cuMemcpy3DBatchAsync_params struct newer_batch_3d
#define cuMemcpy3DBatchAsync_v2_params struct newer_batch_3d_v2
#define cuMemcpyWithAttributesAsync_params struct newer_copy
#define cuMemcpy3DWithAttributesAsync_params struct newer_copy_3d
#define cuStreamBeginRecaptureToGraph_params struct newer_recapture
#define cuGraphAddNode_v3_params cuGraphAddNode_v2_params
#endif
