// Passes for a Python that gpumem has never heard of.
#include <cuda.h>

const char *Py_GetVersion(void)
{
    return "3.99.0 (main)";
}

int main(void)
{
    CUcontext context;
    CUdeviceptr memory;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    return cuMemAlloc(&memory, 1);
}
