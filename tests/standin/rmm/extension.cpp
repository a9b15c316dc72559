// RMM's Python extension. With OLD_RMM it holds the pool's template, as up to 26.04.
#include "rmm.h"

#ifdef OLD_RMM
namespace rmm
{
struct cuda_stream_view {
    CUstream stream;
};
namespace mr
{
struct device_memory_resource {
    virtual void *do_allocate(size_t, cuda_stream_view) = 0;
    virtual void do_deallocate(void *, size_t, cuda_stream_view) = 0;
};

namespace detail
{
struct coalescing_free_list;
template <typename Pool, typename List> struct stream_ordered_memory_resource : device_memory_resource {
    Bump bump;
    void *do_allocate(size_t size, cuda_stream_view) override
    {
        return bump.take(size);
    }
    void do_deallocate(void *, size_t, cuda_stream_view) override
    {
    }
};
} // namespace detail

template <typename Upstream>
struct pool_memory_resource
    : detail::stream_ordered_memory_resource<pool_memory_resource<Upstream>, detail::coalescing_free_list> {
    pool_memory_resource(Upstream *, size_t initial, std::optional<size_t>)
    {
        this->bump.grow(initial);
    }
};
} // namespace mr
} // namespace rmm

static rmm::mr::device_memory_resource *resource;

static void make(size_t size, bool)
{
    resource = new rmm::mr::pool_memory_resource<rmm::mr::device_memory_resource>(nullptr, size, size);
}

static void *take(size_t size, CUstream stream)
{
    return resource->do_allocate(size, {stream});
}

static void give(void *address, size_t size, CUstream stream)
{
    resource->do_deallocate(address, size, {stream});
}
#else
static rmm::mr::detail::pool_memory_resource_impl *pool;
static rmm::mr::detail::arena_memory_resource_impl *arena;

static void make(size_t size, bool as_arena)
{
    arena = as_arena ? new rmm::mr::detail::arena_memory_resource_impl({}, size, false) : nullptr;
    pool = as_arena ? nullptr : new rmm::mr::detail::pool_memory_resource_impl(size, size);
}

static void *take(size_t size, CUstream stream)
{
    if (pool)
        return pool->allocate(size, stream);
    return stream ? arena->allocate({stream}, size, 256) : arena->allocate_sync(size, 256);
}

static void give(void *address, size_t size, CUstream stream)
{
    if (pool)
        pool->deallocate(address, size, stream);
    else if (stream)
        arena->deallocate({stream}, address, size, 256);
    else
        arena->deallocate_sync(address, size, 256);
}
#endif

extern "C" {

long rmm_make(size_t size, long as_arena)
{
    try {
        make(size, as_arena);
        return 1;
    } catch (const std::bad_alloc &) {
        return 0;
    }
}

// Null where the resource throws.
void *rmm_take(size_t size, CUstream stream)
{
    try {
        return take(size, stream);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

void rmm_give(void *address, size_t size, CUstream stream)
{
    give(address, size, stream);
}
}
