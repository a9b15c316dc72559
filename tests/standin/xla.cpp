// XLA's allocator, which JAX's GPU plug-in hides and TensorFlow exports. It preallocates, and rounds blocks
// to 1 MiB.
#include <cstdint>
#include <cuda.h>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace tsl
{

struct AllocationAttributes {
    bool retry_on_failure;
};

struct AllocatorStats {
    size_t requests, in_use, peak;
};

struct SubAllocator {
};

struct BFCAllocator {
    struct Options {
        bool allow_growth, allow_retry_on_failure, garbage_collection;
        double fragmentation_fraction;
    };

    BFCAllocator(std::unique_ptr<SubAllocator>, size_t bytes, const std::string &, const Options &);
    virtual void *AllocateRaw(size_t alignment, size_t size, const AllocationAttributes &);
    virtual void DeallocateRaw(void *address);
    virtual std::optional<AllocatorStats> GetStats();

    size_t limit = 0, used = 0;
    CUdeviceptr region = 0;
    AllocatorStats stats{};
    std::map<void *, size_t> sizes;
};

BFCAllocator::BFCAllocator(std::unique_ptr<SubAllocator>, size_t bytes, const std::string &, const Options &)
    : limit(bytes)
{
}

void *BFCAllocator::AllocateRaw(size_t, size_t size, const AllocationAttributes &)
{
    size = (size + (1 << 20) - 1) >> 20 << 20;
    while (!region && size <= limit && cuMemAlloc(&region, limit) != CUDA_SUCCESS)
        limit = limit / 10 * 9;
    if (size > limit - used)
        return nullptr;
    void *address = reinterpret_cast<void *>(region + used);
    used += size;
    sizes[address] = size;
    stats.requests++;
    stats.in_use += size;
    stats.peak = std::max(stats.peak, stats.in_use);
    return address;
}

void BFCAllocator::DeallocateRaw(void *address)
{
    stats.in_use -= sizes[address];
}

std::optional<AllocatorStats> BFCAllocator::GetStats()
{
    return stats;
}

} // namespace tsl

static std::string_view operation("dense/MatMul and what follows it", 12);

#ifdef TENSORFLOW
namespace tsl::profiler
{
struct ScopedMemoryDebugAnnotation {
    static std::string_view *ThreadMemoryDebugAnnotation();
};

std::string_view *ScopedMemoryDebugAnnotation::ThreadMemoryDebugAnnotation()
{
    return &operation;
}
} // namespace tsl::profiler

struct Allocator : tsl::BFCAllocator {
    using BFCAllocator::BFCAllocator;
};
#else
using Allocator = tsl::BFCAllocator;
#endif

static tsl::BFCAllocator *allocator;

#pragma GCC visibility push(default)
extern "C" {

void xla_start(size_t limit)
{
    allocator = new Allocator(nullptr, limit, "GPU_0_bfc", {false, true, true, 0});
}

void *xla_take(size_t size, long optional)
{
    return allocator->AllocateRaw(256, size, {!optional});
}

void xla_name_operation(const char *name)
{
    operation = name;
}

void xla_give(void *address)
{
    allocator->DeallocateRaw(address);
}

size_t xla_statistic(long peak)
{
    return peak ? allocator->stats.peak : allocator->stats.in_use;
}
}
#pragma GCC visibility pop
