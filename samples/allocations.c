// Takes and returns memory in every way that the CUDA driver offers, and prints each allocation.
//
//     cc -g -I/usr/local/cuda/include allocations.c -l:libcuda.so.1 -o allocations
//     gpumem record -- ./allocations
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define CHECK(call) check(call, #call)

static const CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0};

static void check(CUresult status, const char *call)
{
    if (status == CUDA_SUCCESS)
        return;
    fprintf(stderr, "%s failed with status %d\n", call, (int)status);
    exit(1);
}

static void print(const char *kind, uintptr_t address, size_t size)
{
    printf("%s %zu %zu\n", kind, (size_t)address, size);
    fflush(stdout);
}

static void linear_memory(void)
{
    CUdeviceptr plain, pitched, managed, too_much;
    size_t pitch;
    CHECK(cuMemAlloc(&plain, 64 * MIB));
    CHECK(cuMemAllocPitch(&pitched, &pitch, 1000, 300, 4));
    CHECK(cuMemAllocManaged(&managed, 3 * MIB, CU_MEM_ATTACH_GLOBAL));
    print("plain", plain, 64 * MIB);
    print("pitched", pitched, pitch * 300);
    print("managed", managed, 3 * MIB);
    // Asks for less and less until it fits.
    size_t size = MIB << 20;
    while (cuMemAlloc(&too_much, size) == CUDA_ERROR_OUT_OF_MEMORY)
        size >>= 16;
    print("plain", too_much, size);
    CHECK(cuMemFree(too_much));
    CHECK(cuMemFree(managed));
    CHECK(cuMemFree(pitched));
    CHECK(cuMemFree(plain));
}

static void stream_ordered_memory(CUstream stream)
{
    CUmemoryPool pool;
    CUdeviceptr from_default, from_own;
    CHECK(cuMemPoolCreate(&pool,
                          &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu}));
    CHECK(cuMemAllocAsync(&from_default, 5 * MIB, stream));
    CHECK(cuMemAllocFromPoolAsync(&from_own, 7 * MIB, pool, stream));
    print("async", from_default, 5 * MIB);
    print("async", from_own, 7 * MIB);
    CHECK(cuMemFreeAsync(from_default, stream));
    CHECK(cuMemFreeAsync(from_own, stream));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemPoolDestroy(pool));
}

static void virtual_memory(void)
{
    CUdeviceptr range;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
    CHECK(cuMemAddressReserve(&range, 128 * MIB, 0, 0, 0));
    print("address-range", range, 128 * MIB);
    for (size_t offset = 0; offset < 8 * MIB; offset += 4 * MIB) {
        CUmemGenericAllocationHandle handle;
        CHECK(cuMemCreate(&handle, 4 * MIB, &properties, 0));
        CHECK(cuMemMap(range + offset, 4 * MIB, 0, handle, 0));
        CHECK(cuMemRelease(handle));
        print("physical", handle, 4 * MIB);
        print("mapping", range + offset, 4 * MIB);
    }
    CHECK(cuMemUnmap(range, 8 * MIB));
    CHECK(cuMemAddressFree(range, 128 * MIB));
}

static void host_memory(void)
{
    static _Alignas(4096) char ordinary[2 * MIB];
    void *pinned, *portable;
    CHECK(cuMemAllocHost(&pinned, 9 * MIB));
    CHECK(cuMemHostAlloc(&portable, 11 * MIB, CU_MEMHOSTALLOC_PORTABLE));
    CHECK(cuMemHostRegister(ordinary, sizeof ordinary, 0));
    print("pinned", (uintptr_t)pinned, 9 * MIB);
    print("pinned", (uintptr_t)portable, 11 * MIB);
    print("registered", (uintptr_t)ordinary, sizeof ordinary);
    CHECK(cuMemHostUnregister(ordinary));
    CHECK(cuMemFreeHost(portable));
    CHECK(cuMemFreeHost(pinned));
}

static void arrays(void)
{
    CUarray flat, solid;
    CUmipmappedArray mipmap;
    CUDA_ARRAY3D_DESCRIPTOR cube = {64, 64, 64, CU_AD_FORMAT_HALF, 2, 0};
    CHECK(cuArrayCreate(&flat, &(CUDA_ARRAY_DESCRIPTOR){1024, 512, CU_AD_FORMAT_FLOAT, 1}));
    CHECK(cuArray3DCreate(&solid, &cube));
    CHECK(cuMipmappedArrayCreate(&mipmap, &cube, 2));
    print("array", (uintptr_t)flat, 2 * MIB);
    print("array", (uintptr_t)solid, MIB);
    print("array", (uintptr_t)mipmap, MIB + MIB / 8);
    CHECK(cuMipmappedArrayDestroy(mipmap));
    CHECK(cuArrayDestroy(solid));
    CHECK(cuArrayDestroy(flat));
}

// One allocation node is added by hand, and one is captured from a stream.
static void graph_memory(CUstream stream)
{
    CUgraph built, captured;
    CUgraphNode taking, returning;
    CUDA_MEM_ALLOC_NODE_PARAMS node = {
        .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu}, .bytesize = 13 * MIB};
    CHECK(cuGraphCreate(&built, 0));
    CHECK(cuGraphAddMemAllocNode(&taking, built, NULL, 0, &node));
    CHECK(cuGraphAddMemFreeNode(&returning, built, &taking, 1, node.dptr));
    print("graph-node", node.dptr, 13 * MIB);

    CUdeviceptr scratch;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuMemAllocAsync(&scratch, 15 * MIB, stream));
    CHECK(cuMemFreeAsync(scratch, stream));
    CHECK(cuStreamEndCapture(stream, &captured));
    print("graph-node", scratch, 15 * MIB);

    CUgraphExec executable;
    CHECK(cuGraphInstantiate(&executable, captured, 0));
    CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuGraphExecDestroy(executable));
    CHECK(cuGraphDestroy(captured));
    CHECK(cuGraphDestroy(built));
}

// A second copy of this program opens the memory, with its handle on standard input.
static void share_memory(const char *program)
{
    CUdeviceptr shared;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc(&shared, 6 * MIB));
    CHECK(cuIpcGetMemHandle(&handle, shared));
    print("plain", shared, 6 * MIB);
    int ends[2], status;
    if (pipe(ends) != 0 || write(ends[1], &handle, sizeof handle) != sizeof handle)
        exit(1);
    pid_t child = fork();
    if (!child) {
        dup2(ends[0], STDIN_FILENO);
        execl("/proc/self/exe", program, "open", (char *)NULL);
        _exit(1);
    }
    if (waitpid(child, &status, 0) != child || status != 0)
        exit(1);
    CHECK(cuMemFree(shared));
}

static void open_shared_memory(void)
{
    CUipcMemHandle handle;
    CUdeviceptr opened;
    if (read(STDIN_FILENO, &handle, sizeof handle) != sizeof handle)
        exit(1);
    CHECK(cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    print("imported", opened, 6 * MIB);
    CHECK(cuIpcCloseMemHandle(opened));
}

int main(int count, char **arguments)
{
    CUcontext context;
    CUstream stream;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, gpu.id));
    CHECK(cuCtxSetCurrent(context));
    if (count > 1) {
        open_shared_memory();
        return 0;
    }
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    linear_memory();
    stream_ordered_memory(stream);
    virtual_memory();
    host_memory();
    arrays();
    graph_memory(stream);
    share_memory(arguments[0]);
    CHECK(cuStreamDestroy(stream));
    return 0;
}
