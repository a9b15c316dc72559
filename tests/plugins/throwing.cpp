// A pluggable allocator in C++ with the names of PyTorch's manual. Like RMM's, it throws where it has no
// memory.
#include <cuda.h>

#include <mutex>
#include <new>

static std::mutex lock;

extern "C" __attribute__((visibility("default"))) void *my_malloc(size_t size, int, void *)
{
    std::lock_guard<std::mutex> held(lock);
    CUdeviceptr memory;
    if (cuMemAlloc(&memory, size) != CUDA_SUCCESS)
        throw std::bad_alloc();
    return reinterpret_cast<void *>(memory);
}

extern "C" __attribute__((visibility("default"))) void my_free(void *memory, size_t, int, void *)
{
    std::lock_guard<std::mutex> held(lock);
    cuMemFree(reinterpret_cast<CUdeviceptr>(memory));
}
