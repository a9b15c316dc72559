// The names by which the recorder finds its way into RMM 26.06 and later. As in the real one, a pool's
// requests are inlined into its callers, and the steps of each are in librmm.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cuda.h>
#include <functional>
#include <new>
#include <optional>

// Hands out its one segment from the bottom up.
struct Bump {
    CUdeviceptr next = 0, end = 0;
    std::function<void *(size_t)> upstream; // or else the driver

    void grow(size_t size)
    {
        if (upstream)
            next = reinterpret_cast<CUdeviceptr>(upstream(size));
        else if (std::getenv("RMM_MANAGED") ? cuMemAllocManaged(&next, size, CU_MEM_ATTACH_GLOBAL)
                                            : cuMemAlloc(&next, size))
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

#ifndef OLD_RMM
namespace cuda
{
inline namespace __4 // NOLINT(bugprone-reserved-identifier)
{
struct stream_ref {
    CUstream stream;
};
} // namespace __4
} // namespace cuda

namespace rmm
{
size_t align_up(size_t size, size_t alignment);

namespace mr::detail
{
struct coalescing_free_list {
};
struct block {
    void *address;
    size_t size;
    bool is_head;
};

struct pool_memory_resource_impl {
    pool_memory_resource_impl(size_t initial, std::optional<size_t> maximum,
                              pool_memory_resource_impl *upstream = nullptr);
    void initialize_pool(size_t initial, std::optional<size_t> maximum);
    block expand_pool(size_t, coalescing_free_list &, cuda::stream_ref);
    block allocate_from_block(const block &, size_t);
    block free_block(void *, size_t);

    static size_t look_up_and_round(CUstream stream, size_t size)
    {
        unsigned long long id = 0;
        cuStreamGetId(stream ? stream : CU_STREAM_LEGACY, &id);
        return align_up(size, 256);
    }
    void *allocate(size_t size, CUstream stream = nullptr)
    {
        size = look_up_and_round(stream, size);
        coalescing_free_list list;
        if (size > bump.end - bump.next)
            expand_pool(size, list, {stream});
        return allocate_from_block({bump.take(size)}, size).address;
    }
    void deallocate(void *address, size_t size, CUstream stream = nullptr)
    {
        free_block(address, look_up_and_round(stream, size));
    }

    Bump bump;
};

struct arena_memory_resource_impl {
    arena_memory_resource_impl(cuda::stream_ref, std::optional<size_t> size, bool);
    void *allocate(cuda::stream_ref, size_t, size_t);
    void *allocate_sync(size_t, size_t);
    void deallocate(cuda::stream_ref, void *, size_t, size_t);
    void deallocate_sync(void *, size_t, size_t);

    Bump bump;
};
} // namespace mr::detail
} // namespace rmm
#endif
