// The names by which the recorder finds its way into RMM 26.06 and later, and with OLD_RMM into earlier ones,
// around resources that hand out their one segment from the bottom up.
#include <cstdint>
#include <cstdlib>
#include <cuda.h>
#include <new>
#include <optional>

namespace cuda
{
inline namespace __4 // NOLINT(bugprone-reserved-identifier)
{
struct stream_ref {
    CUstream stream;
};
} // namespace __4
} // namespace cuda

struct Bump {
    CUdeviceptr next = 0, end = 0;
    void grow(size_t size)
    {
        CUresult status = std::getenv("RMM_MANAGED") ? cuMemAllocManaged(&next, size, CU_MEM_ATTACH_GLOBAL)
                                                     : cuMemAlloc(&next, size);
        if (status != CUDA_SUCCESS)
            throw std::bad_alloc();
        end = next + size;
    }
    void *take(size_t size)
    {
        if (size > end - next)
            throw std::bad_alloc();
        next += size;
        return reinterpret_cast<void *>(next - size);
    }
};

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
static Bump bump;
static bool is_arena;

namespace rmm
{
size_t align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

namespace mr
{
struct pool_memory_resource {
    pool_memory_resource(cuda::stream_ref, size_t initial, std::optional<size_t>);
};
struct arena_memory_resource {
    arena_memory_resource(cuda::stream_ref, std::optional<size_t> size, bool);
};

pool_memory_resource::pool_memory_resource(cuda::stream_ref, size_t initial, std::optional<size_t>)
{
    bump.grow(initial);
}

arena_memory_resource::arena_memory_resource(cuda::stream_ref, std::optional<size_t> size, bool)
{
    bump.grow(size.value_or(0));
}

namespace detail
{
struct coalescing_free_list {
};
struct block {
    void *address;
    size_t size;
    bool is_head;
};

struct pool_memory_resource_impl {
    block expand_pool(size_t, coalescing_free_list &, cuda::stream_ref);
    block allocate_from_block(const block &, size_t);
    block free_block(void *, size_t);
};

block pool_memory_resource_impl::expand_pool(size_t, coalescing_free_list &, cuda::stream_ref)
{
    throw std::bad_alloc();
}

block pool_memory_resource_impl::allocate_from_block(const block &whole, size_t)
{
    return whole;
}

block pool_memory_resource_impl::free_block(void *, size_t)
{
    return {};
}

struct arena_memory_resource_impl {
    void *allocate(cuda::stream_ref, size_t, size_t);
    void *allocate_sync(size_t, size_t);
    void deallocate(cuda::stream_ref, void *, size_t, size_t);
    void deallocate_sync(void *, size_t, size_t);
};

void *arena_memory_resource_impl::allocate(cuda::stream_ref, size_t size, size_t)
{
    return bump.take(size);
}

void *arena_memory_resource_impl::allocate_sync(size_t size, size_t)
{
    return bump.take(size);
}

void arena_memory_resource_impl::deallocate(cuda::stream_ref, void *, size_t, size_t)
{
}

void arena_memory_resource_impl::deallocate_sync(void *, size_t, size_t)
{
}
} // namespace detail
} // namespace mr
} // namespace rmm

static rmm::mr::detail::pool_memory_resource_impl pool;
static rmm::mr::detail::arena_memory_resource_impl arena;

static void make(size_t size, bool as_arena)
{
    is_arena = as_arena;
    if (is_arena)
        rmm::mr::arena_memory_resource({}, size, false);
    else
        rmm::mr::pool_memory_resource(cuda::stream_ref{}, size, size);
}

static size_t look_up_and_round(CUstream stream, size_t size)
{
    unsigned long long id = 0;
    cuStreamGetId(stream ? stream : CU_STREAM_LEGACY, &id);
    return rmm::align_up(size, 256);
}

static void *take(size_t size, CUstream stream)
{
    if (is_arena)
        return stream ? arena.allocate({stream}, size, 256) : arena.allocate_sync(size, 256);
    size = look_up_and_round(stream, size);
    rmm::mr::detail::coalescing_free_list list;
    if (size > bump.end - bump.next)
        pool.expand_pool(size, list, {stream});
    return pool.allocate_from_block({bump.take(size)}, size).address;
}

static void give(void *address, size_t size, CUstream stream)
{
    if (!is_arena)
        pool.free_block(address, look_up_and_round(stream, size));
    else if (stream)
        arena.deallocate({stream}, address, size, 256);
    else
        arena.deallocate_sync(address, size, 256);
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
