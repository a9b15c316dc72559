// Just enough of the CUDA runtime for a real PyTorch's allocator, when it is preloaded.
#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

static int start(void)
{
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    return (int)cuCtxSetCurrent(context);
}

int cudaGetDeviceCount(int *count)
{
    cuInit(0);
    *count = 1;
    return 0;
}

int cudaSetDevice(int device)
{
    return start();
}

int cudaGetDevice(int *device)
{
    *device = 0;
    return start();
}

// The size of the memory follows the name, the two ids and a mask.
int cudaGetDeviceProperties(char *properties, int device)
{
    memset(properties, 0, 700);
    cuDeviceTotalMem((size_t *)(properties + 288), device);
    return 0;
}

int cudaGetDeviceProperties_v2(char *properties, int device)
{
    return cudaGetDeviceProperties(properties, device);
}

int cudaMalloc(CUdeviceptr *address, size_t size)
{
    return (int)cuMemAlloc(address, size);
}

int cudaFree(CUdeviceptr address)
{
    return address ? (int)cuMemFree(address) : start();
}

int cudaMemGetInfo(size_t *free_bytes, size_t *total)
{
    return (int)cuMemGetInfo(free_bytes, total);
}

int cudaStreamSynchronize(void *stream)
{
    return 0;
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    return *status = 0;
}

int cudaStreamGetCaptureInfo(void *stream, int *status)
{
    return *status = 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -1;
    return 0;
}

int cudaThreadExchangeStreamCaptureMode(int *mode)
{
    return 0;
}

int cudaGetLastError(void)
{
    return 0;
}

static int no_attribute(int *value)
{
    return *value = 0;
}

// PyTorch looks up many driver calls that the stand-in lacks, and makes none of those.
int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status)
{
    void *found = strcmp(name, "cuDeviceGetAttribute") ? dlsym(RTLD_DEFAULT, name) : (void *)no_attribute;
    *function = found ? found : (void *)cudaGetLastError;
    return *status = 0;
}
