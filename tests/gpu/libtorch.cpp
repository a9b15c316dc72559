// PyTorch with no Python.
#include <ATen/ATen.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <cstdio>

int main()
{
    auto weights = at::ones({3001, 1000}, at::kCUDA).requires_grad_(); // weights
    auto sine = weights.sin();                                         // sine
    sine.sum().backward();
    auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(0);
    std::printf(
        R"({"allocation.all.allocated": %ld, "reserved_bytes.all.peak": %ld, "requested_bytes.all.peak": %ld})",
        stats.allocation[0].allocated, stats.reserved_bytes[0].peak, stats.requested_bytes[0].peak);
}
