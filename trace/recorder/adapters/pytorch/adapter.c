// The pool layer for PyTorch's caching allocator.
#include <errno.h>
#include <stdlib.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/adapters/pytorch/autograd.h"
#include "trace/recorder/adapters/pytorch/bypass.h"
#include "trace/recorder/adapters/pytorch/fallback.h"
#include "trace/recorder/adapters/pytorch/labels.h"
#include "trace/recorder/adapters/pytorch/layout.h"
#include "trace/recorder/adapters/pytorch/pluggable.h"
#include "trace/recorder/adapters/pytorch/private_pools.h"
#include "trace/recorder/adapters/pytorch/settings.h"
#include "trace/recorder/adapters/pytorch/tensors.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/driver/cupti_forward.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/flush.h"
#include "trace/recorder/walks/schedule.h"

// The start of PyTorch's TraceEntry.
struct entry {
    int32_t action;
    int8_t device;
    uint64_t address;
    void *context[2];
    uint64_t stream, size;
    union {
        struct {
            struct pool_id pool;
            uint64_t tick;
        };
        uint64_t tick_without_pool; // where the layout has no pool ids
    };
};

enum action {
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_UNMAP,
    ACTION_SNAPSHOT,
    ACTION_OOM,
};

// libstdc++'s std::function.
struct cxx_function {
    void *storage[2];
    bool (*manage)(void *to, const void *from, int operation);
    void *invoke; // takes the storage, and then the address of each argument
};

static _Atomic enum state {
    UNSEEN,
    BUSY, // another thread is hooking it
    HOOKED,
    ATTACHED,
    FALLEN_BACK,
    REFUSED,
} state;

static struct module c10_cuda;
static struct pytorch_layout layout;
static struct {
    void (*init)(void *self, int device_count);
    void (*empty_cache)(void *self, struct pool_id pool);
    void (*set_fraction)(void *self, double fraction, int8_t device);
    void (*cache_info)(void *self, int8_t device, size_t *largest);
    void *(*share)(void *result, void *self, uint64_t address);
} original;

static atomic_bool greeted[MOST_GPUS];

static struct spool_event pool_event(enum event_type type, int device)
{
    return (struct spool_event){.record.type = type, .device = (int16_t)device, .pool = FRAMEWORK_PYTORCH};
}

// PyTorch cuts the product short. A fraction that it worked out from the limit has to be rounded back.
static void record_limit(int device, double fraction, double rounding)
{
    struct spool_event event = pool_event(EVENT_LIMIT, device);
    event.size = fraction < 1 ? MAX((uint64_t)(fraction * (double)gpus_announce(device) + rounding), 1) : 0;
    spool_event(&event, NULL, NULL);
}

static COLD void greet(int8_t device)
{
    int saved_errno = errno;
    gpus_announce(device);
    double (*get_fraction)(void *, int8_t) = layout.get_fraction ? *layout.get_fraction : NULL;
    double fraction = get_fraction ? get_fraction(layout.allocator, device) : 1;
    if (fraction < 1)
        record_limit(device, fraction, 0.5);
    errno = saved_errno;
}

static enum event_type type_of(const struct entry *entry)
{
    static const uint8_t types[] = {
        [ACTION_ALLOC] = EVENT_ALLOCATE,
        [ACTION_FREE_REQUESTED] = EVENT_FREE,
        [ACTION_FREE_COMPLETED] = EVENT_COMPLETE,
        [ACTION_SEGMENT_ALLOC] = EVENT_SEGMENT_ALLOCATE,
        [ACTION_SEGMENT_FREE] = EVENT_SEGMENT_FREE,
        [ACTION_SEGMENT_MAP] = EVENT_SEGMENT_MAP,
        [ACTION_SEGMENT_UNMAP] = EVENT_SEGMENT_UNMAP,
        [ACTION_OOM] = EVENT_FAILURE,
    };
    return types[entry->action];
}

static uint64_t private_pool_of(const struct entry *entry)
{
    return layout.has_pool_ids ? pool_number(entry->pool) : private_pools_open(entry->device);
}

static void catch_up(const struct entry *entry)
{
    int8_t device = entry->device;
    if (!greeted[device] && !atomic_exchange(&greeted[device], true))
        greet(device);
    pytorch_settings_poll();
    if (private_pool_of(entry) && (entry->action == ACTION_ALLOC || entry->action == ACTION_OOM))
        private_pools_notice_request(device, entry->stream);
}

static COLD void on_segment_or_failure(const struct entry *entry)
{
    struct spool_event event = pool_event(type_of(entry), entry->device);
    event.address = entry->address;
    event.size = entry->size;
    event.stream = entry->stream;
    event.private_pool = private_pool_of(entry);
    if (entry->action == ACTION_OOM) {
        event.kind = KIND_REQUEST;
        event.free_bytes = entry->address;
        event.address = 0;
        struct origin origin = origin_here();
        event.label = label_of_request(&origin, 0, entry->size);
    }
    bypass_notice_segment();
    catch_up(entry);
    if (entry->action == ACTION_SEGMENT_ALLOC || entry->action == ACTION_SEGMENT_MAP)
        pytorch_settings_poll_environment();
    origin_attach_whole(&event);
    spool_event(&event, NULL, NULL);
}

static void on_request(const struct entry *entry)
{
    if (entry->action == ACTION_ALLOC)
        catch_up(entry);
    bool located =
        entry->action == ACTION_ALLOC || (access_is_on() && entry->action == ACTION_FREE_REQUESTED);
    struct origin origin = located ? origin_here() : (struct origin){0};
    struct spool_label label = {0};
    if (entry->action == ACTION_ALLOC)
        label = label_of_request(&origin, entry->address, entry->size);
    else if (entry->action == ACTION_FREE_REQUESTED)
        labels_notice_free(entry->address, entry->size);
    spool_request(type_of(entry),
                  (struct pool_request){.pool = FRAMEWORK_PYTORCH,
                                        .device = entry->device,
                                        .address = entry->address,
                                        .size = entry->size,
                                        .stream = entry->stream,
                                        .private_pool = private_pool_of(entry),
                                        .label = label},
                  origin, layout.has_pool_ids ? entry->tick : entry->tick_without_pool);
}

// Runs on the requesting thread under the device's lock, so each device's events are in their true order.
static HOT void on_entry(const void *storage, const struct entry *entry)
{
    if (entry->action < 0 || entry->device < 0)
        return;
    if (entry->action <= ACTION_FREE_COMPLETED)
        on_request(entry);
    else if (entry->action <= ACTION_SEGMENT_UNMAP || entry->action == ACTION_OOM)
        on_segment_or_failure(entry);
}

// With nothing stored there is nothing to copy or destroy, and no type to tell of.
static bool manage_nothing(void *to, const void *from, int operation)
{
    *(void **)to = NULL;
    return false;
}

// Runs after the tracker has had the failure, and without the lock.
static void on_out_of_memory(const void *storage)
{
    walks_now(WALK_FAILURE);
}

static void attach_function(void **method, void *invoke)
{
    void (*attach_to)(void *, struct cxx_function *) = *method;
    attach_to(layout.allocator, &(struct cxx_function){.manage = manage_nothing, .invoke = invoke});
}

static void release_idle(void)
{
    void (*empty_cache)(void *, struct pool_id) = *layout.empty_cache;
    empty_cache(layout.allocator, (struct pool_id){0});
}

// Only once the allocator is initialised: before that, a tracker is dropped in silence.
static void attach(void)
{
    enum state expected = HOOKED;
    if (!atomic_compare_exchange_strong(&state, &expected, ATTACHED))
        return;
    pytorch_settings_start(&c10_cuda, &layout);
    autograd_start();
    if (labels_start() && layout.observe_failures)
        attach_function(layout.observe_failures, on_out_of_memory);
    attach_function(layout.attach, on_entry);
    flush_offer(FRAMEWORK_PYTORCH, release_idle);
}

static void on_init(void *self, int device_count)
{
    original.init(self, device_count);
    attach();
}

static void on_empty_cache(void *self, struct pool_id pool)
{
    original.empty_cache(self, pool);
    struct spool_event event = pool_event(EVENT_EMPTY_CACHE, SPOOL_NO_DEVICE);
    event.private_pool = layout.has_pool_ids ? pool_number(pool) : 0;
    stacks_attach(&event);
    spool_event(&event, NULL, NULL);
}

static void on_set_fraction(void *self, double fraction, int8_t device)
{
    original.set_fraction(self, fraction, device);
    greeted[device] = true;
    record_limit(device, fraction, 0);
}

static void on_cache_info(void *self, int8_t device, size_t *largest)
{
    struct spool_event event = pool_event(EVENT_QUERY, device);
    stacks_attach(&event);
    spool_event(&event, NULL, QUERY_LARGEST_BLOCK);
    original.cache_info(self, device, largest);
    event.record.type = EVENT_ANSWER;
    event.size = *largest;
    spool_event(&event, NULL, QUERY_LARGEST_BLOCK);
}

static void *on_share(void *result, void *self, uint64_t address)
{
    tensors_notice_export(address);
    return original.share(result, self, address);
}

#define WRAP(method, wrapper) (original.method = *layout.method, module_patch(layout.method, wrapper))

static enum state fall_back(const char *cause)
{
    if (!pytorch_fallback_start(&c10_cuda)) {
        spool_warn(true,
                   "PyTorch's requests are not recorded, only its driver calls: gpumem does not know this "
                   "PyTorch (%s)",
                   cause);
        return REFUSED;
    }
    spool_warn(
        false,
        "PyTorch's requests are recorded as the blocks that they got, with no limits, private pools or "
        "deferred frees, so replays are less exact (%s)",
        cause);
    autograd_start();
    if (layout.empty_cache)
        flush_offer(FRAMEWORK_PYTORCH, release_idle);
    return FALLEN_BACK;
}

static enum state hook(void)
{
    struct error error;
    if (!module_named("libc10_cuda.so", &c10_cuda))
        return UNSEEN;
    enum pytorch_verdict verdict = pytorch_layout_find(&c10_cuda, &layout, &error);
    if (verdict == PYTORCH_NOT_READY)
        return UNSEEN;
    cupti_forward_offer();
    // The program may yet swap it in.
    pluggable_watch(&layout);
    if (verdict == PYTORCH_OTHER_BACKEND || bypass_is_forced(&layout))
        return REFUSED;
    if (verdict == PYTORCH_UNKNOWN)
        return fall_back(error.message);
    if (text_equal(getenv("GPUMEM_PYTORCH_TRACKER"), "0"))
        return fall_back("GPUMEM_PYTORCH_TRACKER is 0");
    bool wrapped =
        WRAP(init, on_init) && WRAP(empty_cache, on_empty_cache) && WRAP(set_fraction, on_set_fraction);
    if (wrapped && layout.cache_info)
        wrapped = WRAP(cache_info, on_cache_info);
    if (wrapped && layout.share)
        wrapped = WRAP(share, on_share);
    if (!wrapped || !private_pools_watch(&layout))
        spool_warn(
            true, "PyTorch's empty_cache calls and limits are not recorded: its allocator cannot be patched");
    return HOOKED;
}

static void notice(void)
{
    enum state expected = UNSEEN;
    if (atomic_compare_exchange_strong(&state, &expected, BUSY))
        state = hook();
}

// This is also where a PyTorch that was loaded after CUDA started is picked up, just before its first request
// is served.
static enum claim claims(enum kind kind, const struct native_stack *stack)
{
    if (kind == KIND_MANAGED)
        return CLAIM_NONE;
    notice();
    enum state now = state;
    if (now < HOOKED || now == REFUSED || !native_stack_enters(stack, &c10_cuda))
        return CLAIM_NONE;
    attach();
    if (now == FALLEN_BACK)
        return CLAIM_SEGMENT;
    return bypass_takes(&layout, kind) ? CLAIM_NONE : CLAIM_TOLD_SEGMENT;
}

const struct adapter pytorch_adapter = {
    .framework = FRAMEWORK_PYTORCH, .on_cuda_start = notice, .claims = claims, .locate = autograd_locate};
