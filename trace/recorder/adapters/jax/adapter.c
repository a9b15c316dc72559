// Records JAX's pool: each request, or only samples of its own statistics. The pool works as it would alone.
//
// The plug-in exports nothing of XLA's BFC allocator, but JAX's wheels keep their symbol table. That leads to
// the allocator's vtable, where two methods are wrapped.
#include "lib/clock.h"
#include "trace/recorder/adapters/jax/symbol_table.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pools.h"

#define BFC "N3tsl12BFCAllocator"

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

static struct {
    uint64_t (*allocate)(void *self, size_t alignment, size_t size, const struct attributes *attributes);
    void (*free)(void *self, uint64_t address);
    void (*get_statistics)(struct statistics *result, void *self);
} original;

// The same class serves pinned host memory. Which kind one is shows in the first memory that it gives.
static struct allocator {
    void *_Atomic self;
    _Atomic int16_t device;
    _Atomic uint64_t peak;
    _Atomic int64_t sampled_us;
} allocators[MOST_ALLOCATORS];

static struct module plugin;
static bool records_requests;
static atomic_bool blind;

static struct allocator *allocator_of(void *self)
{
    struct allocator *allocator = allocators;
    for (; allocator < allocators + MOST_ALLOCATORS - 1; allocator++) {
        void *found = allocator->self;
        if (!found && atomic_compare_exchange_strong(&allocator->self, &found, self))
            allocator->device = gpus_current();
        if (!found || found == self)
            break;
    }
    return allocator;
}

// A new peak is always recorded, so a kill cannot lose it.
static void sample(struct allocator *allocator, bool at_once)
{
    struct statistics now;
    original.get_statistics(&now, allocator->self);
    int64_t time_us = clock_now_us();
    if (!at_once && now.peak == allocator->peak && time_us - allocator->sampled_us < SAMPLE_INTERVAL_US)
        return;
    allocator->peak = now.peak;
    allocator->sampled_us = time_us;
    pool_record_sample(FRAMEWORK_JAX, allocator->device, now.in_use, now.peak, !records_requests);
}

static uint64_t on_allocate(void *self, size_t alignment, size_t size, const struct attributes *attributes)
{
    struct pool_call outer = pool_call;
    pool_call = (struct pool_call){.pool = FRAMEWORK_JAX, .stage = STAGE_GROWING, .least = size};
    uint64_t address = original.allocate(self, alignment, size, attributes);
    pool_call = outer;
    struct allocator *allocator = allocator_of(self);
    if (address)
        allocator->device = gpus_holding(address);
    if (!size || allocator->device == SPOOL_NO_DEVICE || (!address && !attributes->retry_on_failure))
        return address;
    // It counts whole blocks, so with requests too it has something to add.
    sample(allocator, !address);
    if (records_requests || !address)
        pool_record_request(address ? EVENT_ALLOCATE : EVENT_FAILURE,
                            (struct pool_request){FRAMEWORK_JAX, allocator->device, address, size});
    return address;
}

static void on_free(void *self, uint64_t address)
{
    struct allocator *allocator = allocator_of(self);
    bool on_gpu = address && allocator->device != SPOOL_NO_DEVICE;
    if (on_gpu && records_requests)
        pool_record_request(EVENT_COMPLETE, (struct pool_request){FRAMEWORK_JAX, allocator->device, address});
    original.free(self, address);
    if (on_gpu)
        sample(allocator, false);
}

static void **slot_of(struct symbol vtable, const void *method)
{
    for (void **slot = vtable.address; method && (char *)slot < (char *)vtable.address + vtable.size; slot++)
        if (*slot == method)
            return slot;
    return NULL;
}

static bool hook(void)
{
    struct symbol symbols[] = {{"_ZTV" BFC "E"},
                               {"_Z" BFC "11AllocateRawEmmRKNS_20AllocationAttributesE"},
                               {"_Z" BFC "13DeallocateRawEPv"},
                               {"_Z" BFC "8GetStatsEv"},
                               {0}};
    symbol_table_find(&plugin, symbols);
    void **allocate = slot_of(symbols[0], symbols[1].address),
         **free = slot_of(symbols[0], symbols[2].address);
    if (!allocate || !free || !symbols[3].address)
        return false;
    original.allocate = *allocate;
    original.free = *free;
    original.get_statistics = symbols[3].address;
    return module_patch(free, on_free) && module_patch(allocate, on_allocate);
}

// The shim calls this once the GPU plug-in is loaded. 0 where it cannot be seen into.
EXPORTED int gpumem_watch_jax(int with_requests)
{
    static bool hooked;
    if (!recorder_start())
        return false;
    records_requests = with_requests;
    if (!hooked && module_named("xla_cuda_plugin.so", &plugin)) {
        hooked = hook();
        blind = !hooked && !with_requests;
    }
    return hooked;
}

// A pool that could not be seen into is known by its driver calls alone.
static enum claim claims(enum kind kind, const struct native_stack *stack)
{
    return blind && !spool_entry_point && native_stack_enters(stack, &plugin) ? CLAIM_SEGMENT : CLAIM_NONE;
}

const struct adapter jax_adapter = {.framework = FRAMEWORK_JAX, .claims = claims};
