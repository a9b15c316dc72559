// The least that PyTorch takes as a pluggable allocator.
#include <cuda.h>

void *take(size_t size, int device, void *stream)
{
    CUcontext context;
    CUdeviceptr memory = 0;
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    cuMemAlloc(&memory, size);
    return (void *)memory;
}

void give(void *memory, size_t size, int device, void *stream)
{
    cuMemFree((CUdeviceptr)memory);
}
