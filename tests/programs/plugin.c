// Built twice. Both builds have their call at the same address, from other lines and with other frames.
#include <cuda.h>

#ifdef SECOND
#line 200
#define NAME second
#define ROOM 4000
#else
#line 100
#define NAME first
#define ROOM 400
#endif

static void NAME(size_t size)
{
    CUdeviceptr pointers[ROOM];
    cuMemAlloc(pointers, size);
}

void run(size_t size)
{
    NAME(size);
}
