// The runtime API, statically linked as nvcc does by default.
#include <cuda_runtime.h>

int main()
{
    float *plain, *ordered;
    cudaMalloc(&plain, 1000000);                             // plain
    cudaMallocAsync(&ordered, 2000000, cudaStreamPerThread); // ordered
    cudaFreeAsync(ordered, cudaStreamPerThread);
    // This frees `plain` too.
    return cudaDeviceReset();
}
