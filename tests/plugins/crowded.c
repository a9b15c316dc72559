// A pluggable allocator during each of whose allocations another process takes 1 GiB more of the stand-in
// GPU.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

void *my_malloc(size_t size, int device, void *stream)
{
    static size_t served;
    char others[32];
    snprintf(others, sizeof others, "%zu", (served + 1) << 30);
    setenv("STANDIN_OTHERS", others, 1);
    CUdeviceptr memory = 0;
    served += cuMemAlloc(&memory, size) == CUDA_SUCCESS;
    return (void *)memory;
}

void my_free(void *memory, size_t size, int device, void *stream)
{
    cuMemFree((CUdeviceptr)memory);
}
