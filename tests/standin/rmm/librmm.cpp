#include "rmm.h"

// As the CUDA runtime does at its first call.
static void start_cuda()
{
    CUcontext context = nullptr;
    cuInit(0);
    cuCtxGetCurrent(&context);
    if (!context)
        cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
}

size_t rmm::align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

namespace rmm::mr::detail
{

pool_memory_resource_impl::pool_memory_resource_impl(size_t initial, std::optional<size_t> maximum,
                                                     pool_memory_resource_impl *upstream)
{
    start_cuda();
    if (upstream)
        bump.upstream = [upstream](size_t size) { return upstream->allocate(size); };
    initialize_pool(initial, maximum);
}

void pool_memory_resource_impl::initialize_pool(size_t initial, std::optional<size_t>)
{
    if (initial)
        bump.grow(initial);
}

// Only a pool that is empty can grow.
block pool_memory_resource_impl::expand_pool(size_t size, coalescing_free_list &, cuda::stream_ref)
{
    if (bump.end)
        throw std::bad_alloc();
    bump.grow(align_up(size, 256));
    return {};
}

block pool_memory_resource_impl::allocate_from_block(const block &whole, size_t)
{
    return whole;
}

block pool_memory_resource_impl::free_block(void *, size_t)
{
    return {};
}

arena_memory_resource_impl::arena_memory_resource_impl(cuda::stream_ref, std::optional<size_t> size, bool)
{
    start_cuda();
    bump.grow(size.value_or(0));
}

void *arena_memory_resource_impl::allocate(cuda::stream_ref, size_t size, size_t)
{
    return bump.take(size);
}

void *arena_memory_resource_impl::allocate_sync(size_t size, size_t alignment)
{
    return allocate({}, size, alignment);
}

void arena_memory_resource_impl::deallocate(cuda::stream_ref, void *, size_t, size_t)
{
}

void arena_memory_resource_impl::deallocate_sync(void *address, size_t size, size_t alignment)
{
    deallocate({}, address, size, alignment);
}

} // namespace rmm::mr::detail
