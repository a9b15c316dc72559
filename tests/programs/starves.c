// Takes nearly all of the GPU in one block, as an inference server does, and then needs a cuBLAS handle.
#include <cuda.h>

int cublasCreate_v2(void **handle);

int main(void)
{
    CUcontext context;
    CUdeviceptr cache;
    size_t free_bytes, total;
    void *handle;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemGetInfo(&free_bytes, &total);
    cuMemAlloc(&cache, free_bytes - (24 << 20)); // the cache
    return cublasCreate_v2(&handle);             // the handle
}
