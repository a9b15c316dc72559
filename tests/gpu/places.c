// usage: places pools|green|copies|import. Each uses calls of CUDA 13 that few programs do.
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MUST(call)                                                                                           \
    do {                                                                                                     \
        CUresult status = call;                                                                              \
        if (status != CUDA_SUCCESS) {                                                                        \
            fprintf(stderr, "%s gave %d\n", #call, status);                                                  \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

static const CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
static CUstream stream;

static void pools(void)
{
    CUmemoryPool host, given, managed;
    CUmemPoolProps on_host = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                              .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    MUST(cuMemPoolCreate(&host, &on_host));
    MUST(cuMemGetDefaultMemPool(&given, &(CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST},
                                CU_MEM_ALLOCATION_TYPE_PINNED));
    MUST(cuMemPoolCreate(&managed,
                         &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_MANAGED, .location = gpu}));
    CUdeviceptr taken[4];
    MUST(cuMemAllocFromPoolAsync(&taken[0], 128 * MIB, host, stream));
    MUST(cuMemAllocFromPoolAsync(&taken[1], 64 * MIB, given, stream));
    MUST(cuMemAllocFromPoolAsync(&taken[2], 256 * MIB, managed, stream));
    MUST(cuMemAllocAsync(&taken[3], 32 * MIB, stream));
    MUST(cuStreamSynchronize(stream));
    for (int i = 0; i < 4; i++)
        MUST(cuMemFreeAsync(taken[i], stream));
}

static void green(void)
{
    CUdevResource all, part;
    CUdevResourceDesc description;
    CUgreenCtx context;
    CUstream own;
    MUST(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    MUST(cuDevSmResourceSplitByCount(&part, &(unsigned){1}, &all, NULL, 0, 16));
    MUST(cuDevResourceGenerateDesc(&description, &part, 1));
    MUST(cuGreenCtxCreate(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    MUST(cuGreenCtxStreamCreate(&own, context, CU_STREAM_NON_BLOCKING, 0));
    MUST(cuStreamDestroy(own));
    MUST(cuGreenCtxDestroy(context));
}

static void copies(void)
{
    static const char crash[] = ".version 7.0\n.target sm_52\n.address_size 64\n.entry crash() {\n"
                                ".reg .u64 a; mov.u64 a, 8; st.global.u64 [a], a; ret; }";
    CUdeviceptr from, to;
    CUmodule module;
    CUfunction kernel;
    CUcontext context;
    MUST(cuCtxGetCurrent(&context));
    MUST(cuModuleLoadData(&module, crash));
    MUST(cuModuleGetFunction(&kernel, module, "crash"));
    MUST(cuMemAlloc(&from, 4 * MIB));
    MUST(cuMemAlloc(&to, 4 * MIB));
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    MUST(cuMemcpyBatchAsync(&to, &from, &(size_t){MIB}, 1, &order, &(size_t){0}, 1, stream));
    CUDA_MEMCPY3D_BATCH_OP box = {.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {from, 1024, 8}},
                                  .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {to}},
                                  .extent = {512, 4, 2},
                                  .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    MUST(cuMemcpy3DBatchAsync(1, &box, 0, stream));
    MUST(cuMemsetD2D32Async(to, 1024, 0, 16, 3, stream));
    MUST(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                     .srcDevice = from,
                                     .srcPitch = 512,
                                     .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                     .dstDevice = to,
                                     .dstPitch = 256,
                                     .WidthInBytes = 100,
                                     .Height = 3}));
    MUST(cuMemcpyPeer(to, context, from, context, 777));
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

// The memory is mapped through the imported handle, and outlasts the first one.
static void import(void)
{
    const CUmemAllocationHandleType sort = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, sort, gpu};
    CUmemGenericAllocationHandle own, imported;
    CUdeviceptr range;
    int file;
    MUST(cuMemCreate(&own, 256 * MIB, &properties, 0));
    MUST(cuMemExportToShareableHandle(&file, own, sort, 0));
    MUST(cuMemImportFromShareableHandle(&imported, (void *)(uintptr_t)file, sort));
    close(file);
    MUST(cuMemAddressReserve(&range, 256 * MIB, 0, 0, 0));
    MUST(cuMemMap(range, 256 * MIB, 0, imported, 0));
    MUST(cuMemSetAccess(range, 256 * MIB, &(CUmemAccessDesc){gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    MUST(cuMemRelease(own));
    MUST(cuMemUnmap(range, 256 * MIB));
    MUST(cuMemRelease(imported));
    MUST(cuMemAddressFree(range, 256 * MIB));
}

int main(int count, char **words)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    (!strcmp(words[1], "pools")    ? pools
     : !strcmp(words[1], "green")  ? green
     : !strcmp(words[1], "copies") ? copies
                                   : import)();
    MUST(cuCtxSynchronize());
}
