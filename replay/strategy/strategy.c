#include "replay/strategy/strategy.h"

#include <stdlib.h>
#include <strings.h>

#include "lib/text.h"

const struct gpumem_strategy *const strategies[] = {
    &direct_strategy,    &caching_strategy, &expandable_strategy, &cupy_strategy,  &rmm_pool_strategy,
    &rmm_arena_strategy, &bfc_strategy,     &async_strategy,      &guard_strategy, NULL};

bool strategy_named(const char *name, const struct gpumem_strategy **strategy, struct error *error)
{
    char names[256] = "";
    for (const struct gpumem_strategy *const *known = strategies; *known; known++) {
        *strategy = *known;
        if (text_equal(name, (*known)->name))
            return true;
        text_append(names, sizeof names, "%s%s", *names ? ", " : "", (*known)->name);
    }
    return FAIL(error, "unknown strategy '%s'; the strategies are %s, or the path of a plug-in", name, names);
}

const char *setting_size(const char *value, uint64_t *bytes)
{
    return size_parse(value, bytes, &(struct error){0}) ? NULL : "it must be a size, such as 512MiB";
}

const char *setting_switch(const char *value, bool *on)
{
    *on = !strcasecmp(value, "true") || text_equal(value, "1");
    return *on || !strcasecmp(value, "false") || text_equal(value, "0") ? NULL : "it must be true or false";
}

const char *setting_share(const char *value, double *share)
{
    char *end;
    *share = strtod(value, &end);
    return end != value && !*end && *share >= 0 && *share <= 1 ? NULL : "it must be a number between 0 and 1";
}

const char *setting_limit(struct gpumem_device *device, const char *value)
{
    double share;
    uint64_t capacity = device->query(device, GPUMEM_CAPACITY);
    if (setting_share(value, &share) || share == 0)
        return "it must be above 0, and at most 1";
    if (capacity == GPUMEM_UNLIMITED)
        return SETTING_NEEDS_CAPACITY;
    device->set_limit(device, share < 1 ? (uint64_t)(share * (double)capacity) : GPUMEM_UNLIMITED);
    return NULL;
}

uint64_t half_of_free(struct gpumem_device *device)
{
    uint64_t free_bytes = device->query(device, GPUMEM_FREE);
    if (free_bytes == GPUMEM_UNLIMITED)
        return free_bytes;
    return round_down(MIN(free_bytes / 2, device->query(device, GPUMEM_LIMIT)), GPUMEM_ALIGNMENT);
}
