// TensorFlow's executor, which runs a graph's operations on a thread of its own.
#include <cstddef>
#include <cuda.h>
#include <thread>

extern "C" {

void *xla_take(size_t size, long optional);

// Its one operation makes a tensor of `size` bytes.
void TFE_Execute(size_t size, void **result, void *, void *)
{
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    std::thread([=] {
        cuCtxSetCurrent(context);
        *result = xla_take(size, false);
    }).join();
}

void *run_graph(size_t size)
{
    void *result = nullptr;
    TFE_Execute(size, &result, nullptr, nullptr);
    return result;
}
}
