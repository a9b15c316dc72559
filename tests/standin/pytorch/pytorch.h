// The shapes and names by which the recorder finds its way into PyTorch, around a pool that gives each
// request a segment of its own. OLD_PYTORCH is the layout before 2.8, and NO_TRACKER that of 2.1.
#pragma once

#include <cstdint>
#include <cuda.h>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

using PoolId = std::pair<unsigned long long, unsigned long long>;
using Observer = std::function<void(int64_t, size_t, size_t, size_t)>;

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
#define markCaptureBegin somethingOlder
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
    virtual void attachOutOfMemoryObserver(Observer) ending;                                                 \
    virtual std::vector<char> shareIpcHandle(void *) ending;                                                 \
    virtual bool isEnabled() const ending;                                                                   \
    virtual void createOrIncrefPool(int8_t, PoolId, std::shared_ptr<CUDAAllocator>) ending;                  \
    virtual void setNoSplit(int8_t, PoolId) ending;                                                          \
    virtual void markCaptureBegin(int8_t) ending;                                                            \
    virtual std::string name() ending

struct CUDAAllocator {
    ALLOCATOR_METHODS(= 0);
};

extern CUDAAllocator *allocator;
void release(uint64_t address, bool deferred);
// Gives a freed block to a new request.
void reuse(uint64_t address, size_t size);
void configure(const char *settings);
void enable(bool caches);

} // namespace c10::cuda::CUDACachingAllocator

namespace c10
{

namespace utils
{

bool check_env(const char *name);

} // namespace utils

template <typename Element> struct ArrayRef {
    const Element *each;
    size_t count;
};

struct Allocator {
    uint64_t (*allocate)(size_t);
};

struct DispatchKeySet {
    uint64_t keys;
};

enum class ScalarType : int8_t {
};
enum class MemoryFormat : int8_t {
};

struct StorageImpl {
    uint64_t header[2], address, deleter, context;
    int8_t device_type;
    uint64_t size;
};

struct TensorImpl {
    uint64_t header[2];
#ifdef OLD_PYTORCH
    uint64_t unfamiliar = 8;
#endif
    StorageImpl *storage;
};

} // namespace c10

namespace at
{

// Its destructor has it returned through a pointer, as the real one is.
struct Tensor {
    c10::TensorImpl *impl;
    ~Tensor()
    {
    }
};

namespace detail
{

Tensor empty_generic(c10::ArrayRef<int64_t>, c10::Allocator *, c10::DispatchKeySet, c10::ScalarType,
                     std::optional<c10::MemoryFormat>);

} // namespace detail

namespace _ops
{

struct add_Tensor {
    static long call(const std::function<long()> &kernel);
};

} // namespace _ops
} // namespace at

namespace torch::autograd
{

struct SavedVariable {
    SavedVariable(const at::Tensor &, bool, bool);
};

struct AccumulateGrad {
    std::vector<at::Tensor> apply(std::vector<at::Tensor> &&gradients);
};

struct Node : std::enable_shared_from_this<Node> {
    Node();
    virtual ~Node() = default;
    uint64_t sequence, topological = 0;
    bool has_parent = false;
    uint64_t thread;
};

void set_current_node(std::shared_ptr<Node> node);

} // namespace torch::autograd
