// The shapes and names by which the recorder finds its way into PyTorch, around a pool that gives each
// request a segment of its own. OLD_PYTORCH is the layout before 2.8, and NO_TRACKER that of 2.1.
#pragma once

#include <cstdint>
#include <cuda.h>
#include <functional>
#include <memory>
#include <string>

using PoolId = std::pair<unsigned long long, unsigned long long>;

namespace c10::cuda::CUDACachingAllocator
{

struct TraceEntry {
    int32_t action;
    int8_t device;
    size_t address;
    std::shared_ptr<void> context;
    void *stream;
    size_t size;
    PoolId pool; // the time, before 2.8
    uint64_t time = __builtin_ia32_rdtsc();
};

#ifdef OLD_PYTORCH
#define EMPTY_CACHE_PARAMETER
#else
#define EMPTY_CACHE_PARAMETER PoolId
#endif
#ifdef NO_TRACKER
#define attachAllocatorTraceTracker somethingElse
#endif

#define ALLOCATOR_METHODS(ending)                                                                            \
    virtual uint64_t allocate(size_t) ending;                                                                \
    virtual void emptyCache(EMPTY_CACHE_PARAMETER) ending;                                                   \
    virtual void init(int) ending;                                                                           \
    virtual double getMemoryFraction(int8_t) ending;                                                         \
    virtual void setMemoryFraction(double, int8_t) ending;                                                   \
    virtual void cacheInfo(int8_t, size_t *) ending;                                                         \
    virtual void beginAllocateToPool(int8_t, PoolId, std::function<bool(CUstream)>) ending;                  \
    virtual void endAllocateToPool(int8_t, PoolId) ending;                                                   \
    virtual void attachAllocatorTraceTracker(std::function<void(const TraceEntry &)>) ending;                \
    virtual std::string name() ending

struct CUDAAllocator {
    ALLOCATOR_METHODS(= 0);
};

extern CUDAAllocator *allocator;
void release(uint64_t address, bool deferred);
void configure(const char *settings);

} // namespace c10::cuda::CUDACachingAllocator

namespace torch::autograd
{

struct Node : std::enable_shared_from_this<Node> {
    Node();
    virtual ~Node() = default;
    uint64_t sequence, topological = 0;
    bool has_parent = false;
    uint64_t thread;
};

void set_current_node(std::shared_ptr<Node> node);

} // namespace torch::autograd
