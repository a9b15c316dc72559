// starved-outside-pool, in C++: PyTorch's cache holds the GPU, and a new thread's cuBLAS handle finds no
// room. With any argument, it applies the fix that `gpumem report` prints.
#include <ATen/ATen.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <thread>

int main(int count, char **)
{
    auto square = at::ones({64, 64}, at::kCUDA);
    at::mm(square, square);
    size_t free_bytes = 0, total = 0;
    cudaMemGetInfo(&free_bytes, &total);
    at::empty({static_cast<long>(free_bytes) - (24 << 20)}, at::dtype(at::kByte).device(at::kCUDA));
    std::thread([&] {
        if (count > 1)
            c10::cuda::CUDACachingAllocator::emptyCache();
        at::mm(square, square); // starves
    }).join();
}
