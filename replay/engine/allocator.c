#include "replay/engine/allocator.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/heap.h"
#include "lib/text.h"

// Calls nest, since a strategy that waits for frees is given them at once. Returns the outer one.
static const char *enter(struct call_watch *watch, const char *call)
{
    if (!watch)
        return NULL;
    const char *outer = watch->call;
    watch->calls += !outer;
    watch->call = call;
    return outer;
}

// Runs a statement that calls the strategy's function, if it has one.
#define WATCHED(allocator, function, statement)                                                              \
    do {                                                                                                     \
        if ((allocator)->strategy->function && (allocator)->pool) {                                          \
            const char *outer = enter((allocator)->watch, #function);                                        \
            statement;                                                                                       \
            enter((allocator)->watch, outer);                                                                \
        }                                                                                                    \
    } while (0)

void allocator_create(struct allocator *allocator)
{
    allocator->device->strict = allocator->watch;
    enter(allocator->watch, "create");
    allocator->pool = allocator->strategy->create(&allocator->device->services);
    enter(allocator->watch, NULL);
    if (!allocator->pool)
        device_blame(allocator->device, "its create returned null");
}

void allocator_destroy(struct allocator *allocator)
{
    ranges_clear(&allocator->device->granted);
    WATCHED(allocator, destroy, allocator->strategy->destroy(allocator->pool));
    allocator->pool = NULL;
}

static bool has_setting(const struct gpumem_strategy *strategy, const char *key)
{
    for (const struct gpumem_setting *setting = strategy->settings; setting && setting->key; setting++)
        if (text_equal(setting->key, key))
            return strategy->set;
    return false;
}

static bool refuse_key(const struct gpumem_strategy *strategy, const char *key, struct error *error)
{
    char keys[512] = "";
    for (const struct gpumem_setting *setting = strategy->settings; setting && setting->key; setting++)
        text_append(keys, sizeof keys, "%s%s", *keys ? ", " : "", setting->key);
    if (!*keys || !strategy->set)
        return FAIL(error, "the strategy '%s' has no settings, so it cannot take '%s'", strategy->name, key);
    return FAIL(error, "the strategy '%s' has no setting '%s'; its settings are %s", strategy->name, key,
                keys);
}

static bool set(struct allocator *allocator, const char *key, const char *value, struct error *error)
{
    // A pasted PYTORCH_CUDA_ALLOC_CONF may hold these. They change nothing that a replay repeats.
    static const char *const inert[] = {"pinned_",
                                        "release_lock_on_",
                                        "graph_capture_record_stream_reuse",
                                        "throw_on_cudamalloc_oom",
                                        "expandable_segments_reserve",
                                        NULL};
    if (!value)
        return FAIL(error, "the setting '%s' has no value: write KEY:VALUE", key);
    if (!has_setting(allocator->strategy, key))
        return text_starts_any(key, inert) || refuse_key(allocator->strategy, key, error);
    const char *wrong = NULL;
    WATCHED(allocator, set, wrong = allocator->strategy->set(allocator->pool, key, value));
    return !wrong || FAIL(error, "%s:%s: %s", key, value, wrong);
}

// Cuts off the next KEY:VALUE. Commas inside brackets belong to the value.
static char *next_item(char **rest)
{
    char *item = *rest, *end = item + strcspn(item, ",[");
    if (*end == '[')
        end += strcspn(end, "]");
    end += strcspn(end, ",");
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return item;
}

bool allocator_follow(struct allocator *allocator, const char *text, const char *passed_over,
                      struct error *error)
{
    if (!text)
        return true;
    bool async_backend = text_has(text, "cudaMallocAsync");
    char *copy = heap_zeroed(strlen(text) + 1, 1);
    for (char *out = copy; *text; text++)
        if (!isspace((unsigned char)*text))
            *out++ = *text;
    bool ok = true;
    for (char *rest = copy; ok && *rest;) {
        char *value = next_item(&rest);
        const char *key = strsep(&value, ":");
        bool known = has_setting(allocator->strategy, key);
        // Beside that backend, PyTorch too takes the settings of its own allocator, to no effect.
        bool idle = !known && async_backend && has_setting(&caching_strategy, key);
        if (passed_over ? known && !text_equal(key, passed_over) : *key && !idle)
            ok = set(allocator, key, value, error);
    }
    free(copy);
    return ok;
}

bool allocator_configure(struct allocator *allocator, const char *text, struct error *error)
{
    return allocator_follow(allocator, text, NULL, error);
}

bool allocator_start(struct allocator *allocator)
{
    bool started = true;
    WATCHED(allocator, start, started = allocator->strategy->start(allocator->pool));
    return started;
}

static bool check_grant(struct device *device, uint64_t address, uint64_t size)
{
    const struct range *other = ranges_find(&device->granted, address, size);
    if (address % GPUMEM_ALIGNMENT)
        return device_blame(device, "it granted %#" PRIx64 ", which is not aligned to %d bytes", address,
                            GPUMEM_ALIGNMENT);
    if (!device->external && !device_holds(device, address, size))
        return device_blame(
            device, "it granted %" PRIu64 " bytes at %#" PRIx64 ", which is memory that it does not own",
            size, address);
    if (other)
        return device_blame(device,
                            "it granted %" PRIu64 " bytes at %#" PRIx64
                            ", which overlaps the live request of %" PRIu64 " bytes at %#" PRIx64,
                            size, address, other->size, other->address);
    ranges_add(&device->granted, (struct range){.address = address, .size = size});
    return true;
}

bool allocator_allocate(struct allocator *allocator, const struct gpumem_request *request,
                        struct gpumem_grant *grant)
{
    bool granted = false;
    *grant = (struct gpumem_grant){0};
    if (allocator->watch)
        allocator->watch->requests++;
    WATCHED(allocator, allocate, granted = allocator->strategy->allocate(allocator->pool, request, grant));
    return granted && (!allocator->watch || check_grant(allocator->device, grant->address, request->size));
}

void allocator_free(struct allocator *allocator, const struct gpumem_request *request,
                    struct gpumem_grant grant)
{
    struct range *live = ranges_find(&allocator->device->granted, grant.address, 1);
    if (live)
        ranges_remove(&allocator->device->granted, live);
    WATCHED(allocator, free, allocator->strategy->free(allocator->pool, request, grant));
}

void allocator_release_idle(struct allocator *allocator, uint64_t private_pool)
{
    WATCHED(allocator, trim, allocator->strategy->trim(allocator->pool, private_pool));
}

void allocator_close_private_pool(struct allocator *allocator, uint64_t private_pool)
{
    WATCHED(allocator, close_private_pool,
            allocator->strategy->close_private_pool(allocator->pool, private_pool));
}

uint64_t allocator_largest_free_block(struct allocator *allocator)
{
    uint64_t largest = UINT64_MAX;
    WATCHED(allocator, largest_free_block,
            largest = allocator->strategy->largest_free_block(allocator->pool));
    return largest;
}

bool allocator_restore(struct allocator *allocator, struct gpumem_saved_segment *segment)
{
    bool restored = false;
    WATCHED(allocator, restore, restored = allocator->strategy->restore(allocator->pool, segment));
    for (size_t i = 0; allocator->watch && i < segment->block_count; i++)
        if (segment->blocks[i].grant.address)
            restored &= check_grant(allocator->device, segment->blocks[i].grant.address,
                                    MAX(segment->blocks[i].size, 1));
    return restored;
}
