#include "trace/recorder/adapters/bfc.h"

#include <inttypes.h>

#include "lib/clock.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"

enum {
    MOST_ALLOCATORS = 4 * MOST_GPUS,
    SAMPLE_INTERVAL_US = 10000,
};

// The start of AllocationAttributes. A caller that wants no retry can do without the memory.
struct attributes {
    bool retry_on_failure;
};

// The start of AllocatorStats, with room for the rest.
struct statistics {
    uint64_t requests, in_use, peak, rest[61];
};

// The same class serves host memory. Which kind one is shows in the first memory that it gives.
static struct allocator {
    void *_Atomic self;
    _Atomic int16_t device;
    atomic_bool placed; // its device is the driver's word, and no guess
    atomic_bool has_settings;
    _Atomic uint64_t peak;
    _Atomic int64_t sampled_us;
    uint64_t limit;
    char settings[160]; // but for the limit
} allocators[MOST_ALLOCATORS];

static _Thread_local struct allocator *growing;

static struct allocator *allocator_of(void *self)
{
    struct allocator *allocator = allocators;
    for (; allocator < allocators + MOST_ALLOCATORS - 1; allocator++) {
        void *found = allocator->self;
        if (found == self ||
            (!found && (atomic_compare_exchange_strong(&allocator->self, &found, self) || found == self)))
            break;
    }
    return allocator;
}

void bfc_keep_settings(void *self, const char *settings, uint64_t limit)
{
    struct allocator *allocator = allocator_of(self);
    *allocator->settings = '\0';
    text_append(allocator->settings, sizeof allocator->settings, "%s", settings);
    allocator->limit = limit;
    allocator->has_settings = true;
}

static void record_settings(struct allocator *allocator, enum framework_id framework, int16_t device,
                            uint64_t segment)
{
    if (!atomic_exchange(&allocator->has_settings, false))
        return;
    // Where its first segment is rounded up past its limit, what is left of that wraps around, and it has
    // none.
    char settings[256] = "";
    text_append(settings, sizeof settings, "memory_limit:%" PRIu64 "%s,%s", MAX(segment, allocator->limit),
                segment > allocator->limit ? "-100TiB" : "", allocator->settings);
    pool_record_settings(framework, device, settings);
}

static void on_segment(int16_t device, uint64_t size)
{
    record_settings(growing, pool_call.pool, device, size);
}

// A new peak is always recorded, so a kill cannot lose it.
static void sample(const struct bfc_class *class, struct allocator *allocator, const struct statistics *now,
                   bool at_once)
{
    bool same_peak = now->peak == allocator->peak;
    if (!at_once && same_peak && class->records_requests)
        return;
    int64_t time_us = clock_now_us();
    if (!at_once && same_peak && time_us - allocator->sampled_us < SAMPLE_INTERVAL_US)
        return;
    allocator->peak = now->peak;
    allocator->sampled_us = time_us;
    pool_record_sample(class->framework, allocator->device, now->in_use, now->peak, !class->records_requests);
}

uint64_t bfc_allocate(const struct bfc_class *class, void *self, size_t alignment, size_t size,
                      const void *attributes)
{
    struct allocator *allocator = growing = allocator_of(self);
    struct pool_call outer = pool_call;
    pool_call = (struct pool_call){
        .pool = class->framework, .stage = STAGE_GROWING, .on_segment = on_segment, .least = size};
    uint64_t address = class->allocate(self, alignment, size, attributes);
    pool_call = outer;
    if (!size || (!address && !((const struct attributes *)attributes)->retry_on_failure))
        return address;
    struct statistics now;
    class->get_statistics(&now, self);
    // One that starts its count anew may have taken over the address of another.
    if (!allocator->placed || now.requests == 1) {
        allocator->device = (int16_t)(address ? gpus_holding(address) : gpus_current());
        allocator->placed = address;
    }
    if (allocator->device == SPOOL_NO_DEVICE)
        return address;
    if (!address)
        record_settings(allocator, class->framework, allocator->device, 0);
    // It counts whole blocks, so with requests too it has something to add.
    sample(class, allocator, &now, !address);
    struct pool_request request = {class->framework, allocator->device, address, size};
    if (class->operation_here)
        request.label.operation = class->operation_here();
    if (class->records_requests || !address)
        pool_record_request(address ? EVENT_ALLOCATE : EVENT_FAILURE, request);
    return address;
}

void bfc_free(const struct bfc_class *class, void *self, uint64_t address)
{
    struct allocator *allocator = allocator_of(self);
    bool on_gpu = address && allocator->placed && allocator->device != SPOOL_NO_DEVICE;
    if (on_gpu && class->records_requests)
        pool_record_request(EVENT_COMPLETE,
                            (struct pool_request){class->framework, allocator->device, address});
    class->free(self, address);
    if (on_gpu && !class->records_requests) {
        struct statistics now;
        class->get_statistics(&now, self);
        sample(class, allocator, &now, false);
    }
}
