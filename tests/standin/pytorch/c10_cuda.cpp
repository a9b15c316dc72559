#include <cstdlib>
#include <map>
#include <stdexcept>
#include <unistd.h>
#include <vector>

#include "pytorch.h"

#ifndef OLD_PYTORCH
bool c10::utils::check_env(const char *name)
{
    const char *value = std::getenv(name);
    return value && std::string(value) == "1";
}
#endif

namespace c10::cuda::CUDACachingAllocator
{

static bool is_uncached()
{
#ifdef OLD_PYTORCH
    return std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
#else
    return utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING");
#endif
}

enum Action {
    ALLOC,
    FREE_REQUESTED,
    FREE_COMPLETED,
    SEGMENT_ALLOC,
    SEGMENT_FREE,
    OOM = 8
};

struct CUDAAllocatorConfig {
    size_t max_split_size = SIZE_MAX;
    std::vector<size_t> divisions = std::vector<size_t>(16);
    std::string last_settings;

    static CUDAAllocatorConfig &instance()
    {
        static auto *s_instance = new CUDAAllocatorConfig;
        return *s_instance;
    }
};

void configure(const char *settings)
{
    CUDAAllocatorConfig::instance().last_settings = settings;
}

namespace Native
{

struct NativeCachingAllocator : CUDAAllocator {
    ALLOCATOR_METHODS(override);
    void tell(Action action, uint64_t address, size_t size);
    void release_idle();

    bool initialised = false, enabled = true;
    double fraction = 1;
    PoolId pool;
    std::vector<std::function<void(const TraceEntry &)>> trackers;
    std::vector<Observer> observers;
    std::map<uint64_t, size_t> sizes;
    std::vector<uint64_t> pending, idle;
};

static size_t segment_for(size_t size)
{
    return (size + (2 << 20) - 1) / (2 << 20) * (2 << 20);
}

void NativeCachingAllocator::tell(Action action, uint64_t address, size_t size)
{
#ifdef OLD_PYTORCH
    const PoolId shown{12345, 67890};
#else
    const PoolId shown = pool;
#endif
    for (auto &tracker : trackers)
        tracker({action, 0, address, nullptr, nullptr, size, shown});
}

uint64_t NativeCachingAllocator::allocate(size_t size)
{
    for (auto address : pending)
        tell(FREE_COMPLETED, address, sizes[address]);
    pending.clear();
    CUdeviceptr address = 0;
    if (!enabled || is_uncached()) {
        cuMemAlloc(&address, size);
        return address;
    }
    auto grows = [&] { return cuMemAlloc(&address, segment_for(size)) == CUDA_SUCCESS; };
    // STANDIN_RETRIES has it release its idle memory and try again, as the real one does.
    if (!grows() && !(std::getenv("STANDIN_RETRIES") && pool == PoolId{} && (release_idle(), grows()))) {
        size_t free_bytes = 0, total = 0;
        cuMemGetInfo(&free_bytes, &total);
        tell(OOM, free_bytes, size);
        for (auto &observer : observers)
            observer(0, size, total, free_bytes);
        throw std::bad_alloc();
    }
    sizes[address] = size;
    tell(SEGMENT_ALLOC, address, segment_for(size));
    tell(ALLOC, address, size);
    return address;
}

void NativeCachingAllocator::emptyCache(EMPTY_CACHE_PARAMETER)
{
    if (std::getenv("STANDIN_CANNOT_EMPTY"))
        throw std::runtime_error("captures_underway.empty()");
    // The real one may wait for its lock, and then releases nothing if a capture has begun.
    if (std::getenv("STANDIN_SLOW_TO_EMPTY")) {
        usleep(500000);
        if (pool != PoolId{})
            return;
    }
    release_idle();
}

void NativeCachingAllocator::release_idle()
{
    for (auto address : idle) {
        tell(SEGMENT_FREE, address, segment_for(sizes[address]));
        cuMemFree(address);
    }
    idle.clear();
}

void NativeCachingAllocator::init(int)
{
    const char *settings = std::getenv("PYTORCH_CUDA_ALLOC_CONF");
    configure(settings ? settings : "");
    initialised = true;
}

double NativeCachingAllocator::getMemoryFraction(int8_t)
{
    return fraction;
}

void NativeCachingAllocator::setMemoryFraction(double share, int8_t)
{
    if (share > 1)
        throw std::invalid_argument("fraction");
    fraction = share;
}

void NativeCachingAllocator::cacheInfo(int8_t, size_t *largest)
{
    size_t total = 0;
    cuMemGetInfo(largest, &total);
}

void NativeCachingAllocator::beginAllocateToPool(int8_t, PoolId id, std::function<bool(CUstream)> filter)
{
    pool = filter(nullptr) ? id : PoolId{};
}

void NativeCachingAllocator::endAllocateToPool(int8_t, PoolId)
{
    pool = {};
}

void NativeCachingAllocator::attachAllocatorTraceTracker(std::function<void(const TraceEntry &)> tracker)
{
    if (initialised)
        trackers.push_back(tracker);
}

void NativeCachingAllocator::attachOutOfMemoryObserver(Observer observer)
{
    observers.push_back(std::move(observer));
}

std::vector<char> NativeCachingAllocator::shareIpcHandle(void *)
{
    return {'h'};
}

bool NativeCachingAllocator::isEnabled() const
{
    return enabled;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void NativeCachingAllocator::createOrIncrefPool(int8_t, PoolId, std::shared_ptr<CUDAAllocator>)
{
}

void NativeCachingAllocator::setNoSplit(int8_t, PoolId)
{
}

void NativeCachingAllocator::markCaptureBegin(int8_t)
{
}

std::string NativeCachingAllocator::name()
{
    return "native";
}

static NativeCachingAllocator instance;

} // namespace Native

CUDAAllocator *allocator = &Native::instance;

void enable(bool caches)
{
    Native::instance.enabled = caches;
}

void reuse(uint64_t address, size_t size)
{
    Native::instance.tell(ALLOC, address, size);
}

void release(uint64_t address, bool deferred)
{
    auto &pool = Native::instance;
    pool.tell(FREE_REQUESTED, address, pool.sizes[address]);
    if (deferred)
        pool.pending.push_back(address);
    else
        pool.tell(FREE_COMPLETED, address, pool.sizes[address]);
    pool.idle.push_back(address);
}

} // namespace c10::cuda::CUDACachingAllocator
