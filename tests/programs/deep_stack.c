// Allocates at the bottom of a stack that is too deep to keep whole.
#include <cuda.h>

// NOLINTNEXTLINE(misc-no-recursion): that is its purpose
static CUresult descend(int depth)
{
    CUdeviceptr memory;
    return depth ? descend(depth - 1) : cuMemAlloc(&memory, 1);
}

int main(void)
{
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    return descend(2000);
}
