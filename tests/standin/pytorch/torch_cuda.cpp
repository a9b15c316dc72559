// The pluggable allocator, whose exported methods show the recorder where they lie in the vtable,
// and the C functions through which tests drive all three libraries.
#include <stdexcept>
#include <thread>
#include <vector>

#include "pytorch.h"

using namespace c10::cuda::CUDACachingAllocator;

namespace torch::cuda::CUDAPluggableAllocator
{

struct CUDAPluggableAllocator : CUDAAllocator {
    ALLOCATOR_METHODS(override);
};

uint64_t CUDAPluggableAllocator::allocate(size_t size)
{
    CUdeviceptr address = 0;
    cuMemAlloc(&address, size);
    return address;
}

void CUDAPluggableAllocator::init(int)
{
}

#define UNSUPPORTED(result, method)                                                                          \
    result CUDAPluggableAllocator::method                                                                    \
    {                                                                                                        \
        throw std::runtime_error(#method);                                                                   \
    }

// NOLINTBEGIN(performance-unnecessary-value-param)
UNSUPPORTED(void, emptyCache(EMPTY_CACHE_PARAMETER))
UNSUPPORTED(double, getMemoryFraction(int8_t))
UNSUPPORTED(void, setMemoryFraction(double, int8_t))
UNSUPPORTED(void, cacheInfo(int8_t, size_t *))
UNSUPPORTED(void, beginAllocateToPool(int8_t, PoolId, std::function<bool(CUstream)>))
UNSUPPORTED(void, endAllocateToPool(int8_t, PoolId))
UNSUPPORTED(void, attachAllocatorTraceTracker(std::function<void(const TraceEntry &)>))
UNSUPPORTED(std::string, name())
// NOLINTEND(performance-unnecessary-value-param)

} // namespace torch::cuda::CUDAPluggableAllocator

static std::vector<std::shared_ptr<torch::autograd::Node>> nodes;

template <typename Action> static long or_minus_one(Action action)
{
    try {
        return static_cast<long>(action());
    } catch (const std::exception &) {
        return -1;
    }
}

extern "C" {

void torch_plug_in()
{
    static torch::cuda::CUDAPluggableAllocator::CUDAPluggableAllocator plugged;
    allocator = &plugged;
}

void torch_init()
{
    CUcontext context = nullptr;
    cuInit(0);
    allocator->init(1);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
}

long torch_empty(long size)
{
    return or_minus_one([&] { return allocator->allocate(size); });
}

void torch_free(long address, long deferred)
{
    release(address, deferred);
}

void torch_empty_cache()
{
#ifdef OLD_PYTORCH
    allocator->emptyCache();
#else
    allocator->emptyCache({});
#endif
}

long torch_set_percent(long percent)
{
    return or_minus_one(
        [&] { return allocator->setMemoryFraction(static_cast<double>(percent) / 100, 0), 0; });
}

long torch_cache_info()
{
    size_t largest = 0;
    return or_minus_one([&] { return allocator->cacheInfo(0, &largest), largest; });
}

void torch_configure(const char *settings)
{
    configure(settings);
}

void torch_use_pool(long pool)
{
    if (pool)
        allocator->beginAllocateToPool(0, {0, pool}, [](CUstream) { return true; });
    else
        allocator->endAllocateToPool(0, {});
}

long torch_forward()
{
    nodes.push_back(std::make_shared<torch::autograd::Node>());
    return static_cast<long>(nodes.size()) - 1;
}

// Allocates on a thread with no Python frames. A negative node has no forward operation.
// Returns how many references to the node were left over.
long torch_backward(long node, long size)
{
    auto running = node < 0 ? std::make_shared<torch::autograd::Node>() : nodes[node];
    if (node < 0)
        running->sequence = UINT64_MAX;
    const long before = running.use_count();
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    std::thread([&] {
        cuCtxSetCurrent(context);
        torch::autograd::set_current_node(running);
        allocator->allocate(size);
        torch::autograd::set_current_node(nullptr);
    }).join();
    return running.use_count() - before;
}

// One thread runs every node, last first. The nth asks for n times `size`, and then for one more byte outside
// it.
void torch_backward_all(long size)
{
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    std::thread([&] {
        cuCtxSetCurrent(context);
        for (size_t n = nodes.size(); n > 0; n--) {
            torch::autograd::set_current_node(nodes[n - 1]);
            allocator->allocate(n * size);
            torch::autograd::set_current_node(nullptr);
            allocator->allocate(n * size + 1);
        }
    }).join();
}
}
