#include "replay/engine/allocator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/pytorch_rules.h"
#include "trace/model/settings_text.h"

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

// These settings of PyTorch's change nothing that a replay repeats.
static bool is_inert(const char *key)
{
    static const char *const inert[] = {"pinned_", "release_lock_on_", "graph_capture_record_stream_reuse",
                                        "throw_on_cudamalloc_oom", NULL};
    return text_starts_any(key, inert);
}

// Null, or why the value is wrong.
static const char *set(struct allocator *allocator, struct setting_item item)
{
    const char *wrong = NULL;
    WATCHED(allocator, set, wrong = allocator->strategy->set(allocator->pool, item.key, item.value));
    return wrong;
}

// As PyTorch does, it reads the size of a large segment first: that is the least value of other settings.
static struct settings_text split_in_order(const char *text)
{
    struct settings_text settings = settings_text_split(text);
    for (ptrdiff_t i = 0, moved = 0; i < arrlen(settings.items); i++) {
        struct setting_item item = settings.items[i];
        if (text_equal(item.key, "large_segment_size_mb")) {
            memmove(&settings.items[moved + 1], &settings.items[moved], (size_t)(i - moved) * sizeof item);
            settings.items[moved++] = item;
        }
    }
    return settings;
}

bool allocator_follow(struct allocator *allocator, const char *text, const char *passed_over,
                      struct error *error)
{
    struct settings_text settings = split_in_order(text);
    bool ok = true;
    FOR_EACH (item, settings.items) {
        if (!ok || text_equal(item->key, passed_over) || is_inert(item->key))
            continue;
        const char *wrong =
            item->value && has_setting(allocator->strategy, item->key) ? set(allocator, *item) : "";
        ok = !text_equal(wrong, SETTING_NEEDS_CAPACITY) ||
             FAIL(error, "%s:%s: %s", item->key, item->value, wrong);
        if (wrong)
            text_append(allocator->not_followed, sizeof allocator->not_followed, "%s%s:%s",
                        *allocator->not_followed ? "," : "", item->key, item->value ? item->value : "");
    }
    settings_text_free(&settings);
    return ok;
}

void allocator_follow_one(struct allocator *allocator, const char *text, const char *key)
{
    struct settings_text settings = settings_text_split(text);
    FOR_EACH (item, settings.items)
        if (text_equal(item->key, key) && item->value && has_setting(allocator->strategy, key))
            set(allocator, *item);
    settings_text_free(&settings);
}

// A pasted PYTORCH_CUDA_ALLOC_CONF may hold keys that the strategy lacks.
static bool can_go_without(const char *key, const char *text, const char *recorded)
{
    bool is_pytorchs = has_setting(&caching_strategy, key);
    // Beside that backend, PyTorch too takes the settings of its own allocator, to no effect.
    bool idle = is_inert(key) || text_starts(key, PYTORCH_RESERVE_SETTING) ||
                (is_pytorchs && text_has(text, "cudaMallocAsync"));
    struct settings_text settings = settings_text_split(is_pytorchs ? NULL : recorded);
    FOR_EACH (item, settings.items)
        idle |= text_equal(item->key, key);
    settings_text_free(&settings);
    return idle;
}

bool allocator_configure(struct allocator *allocator, const char *text, const char *recorded,
                         struct error *error)
{
    struct settings_text settings = split_in_order(text);
    bool ok = true;
    for (ptrdiff_t i = 0; ok && i < arrlen(settings.items); i++) {
        const struct setting_item *item = &settings.items[i];
        const char *wrong;
        if (!item->value)
            ok = FAIL(error, "the setting '%s' has no value: write KEY:VALUE", item->key);
        else if (!has_setting(allocator->strategy, item->key))
            ok = can_go_without(item->key, text, recorded) ||
                 refuse_key(allocator->strategy, item->key, error);
        else if ((wrong = set(allocator, *item)))
            ok = FAIL(error, "%s:%s: %s", item->key, item->value, wrong);
    }
    settings_text_free(&settings);
    return ok;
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
    struct range *live = allocator->watch ? ranges_find(&allocator->device->granted, grant.address, 1) : NULL;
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
