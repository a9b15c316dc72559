// The pluggable allocator, whose exported methods show the recorder where they lie in the vtable,
// and the C functions through which tests drive all three libraries.
#include <stdexcept>
#include <thread>
#include <vector>

#include "pytorch.h"

using namespace c10::cuda::CUDACachingAllocator;

namespace torch::cuda::CUDAPluggableAllocator
{

struct CUDAPluggableAllocator final : CUDAAllocator {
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
UNSUPPORTED(void, attachOutOfMemoryObserver(Observer))
UNSUPPORTED(std::vector<char>, shareIpcHandle(void *))
UNSUPPORTED(bool, isEnabled() const)
UNSUPPORTED(void, createOrIncrefPool(int8_t, PoolId, std::shared_ptr<CUDAAllocator>))
UNSUPPORTED(void, setNoSplit(int8_t, PoolId))
UNSUPPORTED(void, markCaptureBegin(int8_t))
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

// Gives a TensorImpl, or -1. It is made by the operator `add`, which may take a workspace first.
long torch_tensor(long rows, long columns, long type, long workspace)
{
    return or_minus_one([&] {
        return at::_ops::add_Tensor::call([&] {
            if (workspace)
                release(allocator->allocate(workspace), false);
            const int64_t sizes[] = {rows, columns};
            c10::Allocator pool{[](size_t size) { return allocator->allocate(size); }};
            return reinterpret_cast<long>(
                at::detail::empty_generic({sizes, 2}, &pool, {}, static_cast<c10::ScalarType>(type), {})
                    .impl);
        });
    });
}

void torch_empty_cache();

// It gives the segment back too, so that a long loop fits.
void torch_free_tensor(c10::TensorImpl *tensor)
{
    release(tensor->storage->address, false);
    torch_empty_cache();
}

void torch_save(c10::TensorImpl *tensor)
{
    const torch::autograd::SavedVariable saved({tensor}, false, false);
}

#ifndef OLD_PYTORCH
// The backward pass of a node makes a gradient, on a thread with no Python frames.
long torch_gradient(long node, long rows, long columns)
{
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    long gradient = 0;
    std::thread([&] {
        cuCtxSetCurrent(context);
        torch::autograd::set_current_node(nodes[node]);
        gradient = torch_tensor(rows, columns, 6, 0);
        torch::autograd::AccumulateGrad().apply({{reinterpret_cast<c10::TensorImpl *>(gradient)}});
        torch::autograd::set_current_node(nullptr);
    }).join();
    return gradient;
}
#endif

long torch_export(c10::TensorImpl *tensor)
{
    return allocator->shareIpcHandle(reinterpret_cast<void *>(tensor->storage->address)).at(0) == 'h';
}

void torch_free(long address, long deferred)
{
    release(address, deferred);
}

long torch_reuse(long address, long size)
{
    reuse(address, size);
    return address;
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

void torch_make_pool(long pool, bool no_split, bool own_allocator)
{
    auto own = std::make_shared<torch::cuda::CUDAPluggableAllocator::CUDAPluggableAllocator>();
    allocator->createOrIncrefPool(0, {0, pool}, own_allocator ? own : nullptr);
    if (no_split)
        allocator->setNoSplit(0, {0, pool});
}

void torch_enable_cache(bool caches)
{
    enable(caches);
}

long torch_forward()
{
    nodes.push_back(std::make_shared<torch::autograd::Node>());
    return static_cast<long>(nodes.size()) - 1;
}

// Allocates on a thread with no Python frames. A negative node has no forward operation.
// A negative size is asked of the driver. Returns how many references to the node were left over.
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
        CUdeviceptr outside;
        if (size < 0)
            cuMemAlloc(&outside, -size);
        else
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
