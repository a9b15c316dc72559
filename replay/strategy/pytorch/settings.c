// PYTORCH_CUDA_ALLOC_CONF's syntax, so that users can paste their own.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/heap.h"
#include "lib/text.h"
#include "replay/strategy/pytorch/pool.h"

const struct setting pytorch_setting_list[] = {
    {"expandable_segments", "True or False"},
    {"max_split_size_mb", "blocks of this size and up are never split (20 or more)"},
    {"max_non_split_rounding_mb", "how much larger than a request such a block may be (20 or more)"},
    {"roundup_power2_divisions", "size classes between powers of two: N, or [256:1,512:2,>:4] by MiB"},
    {"garbage_collection_threshold", "the share of the pool's limit above which old segments go (0 to 1)"},
    {"large_segment_size_mb", "the segment for requests of 1 to 10 MiB, and the expandable page"},
    {"per_process_memory_fraction", "the pool's limit, as a share of the capacity"},
    {0},
};

// PyTorch takes these too. They change nothing that a replay repeats.
static const char *const inert_prefixes[] = {"pinned_",
                                             "release_lock_on_",
                                             "graph_capture_record_stream_reuse",
                                             "throw_on_cudamalloc_oom",
                                             "expandable_segments_reserve",
                                             NULL};

struct pytorch_settings pytorch_default_settings(void)
{
    return (struct pytorch_settings){.max_split = SIZE_UNLIMITED,
                                     .max_non_split_rounding = PYTORCH_LARGE_SEGMENT,
                                     .large_segment = PYTORCH_LARGE_SEGMENT};
}

static bool parse_count(const char *text, uint64_t *count, struct error *error)
{
    char *end;
    *count = strtoull(text, &end, 10);
    *count = MIN(*count, SIZE_LARGEST / MIB);
    return (isdigit((unsigned char)*text) && !*end) || FAIL(error, "'%s' is not a whole number", text);
}

static bool parse_megabytes(const char *text, uint64_t least, uint64_t *bytes, struct error *error)
{
    uint64_t count;
    if (!parse_count(text, &count, error))
        return false;
    if (count * MIB < least)
        return FAIL(error, "it must be at least %d", (int)(least / MIB));
    *bytes = count * MIB;
    return true;
}

static bool parse_share(const char *text, double *share, struct error *error)
{
    char *end;
    *share = strtod(text, &end);
    return (end != text && !*end && *share > 0 && *share <= 1) ||
           FAIL(error, "'%s' is not a number between 0 and 1", text);
}

static bool parse_power_of_two(const char *text, uint64_t *number, struct error *error)
{
    return parse_count(text, number, error) &&
           (!(*number & (*number - 1)) || FAIL(error, "%s is not a power of two", text));
}

static void fill_divisions(uint64_t *divisions, int from, int to, uint64_t count)
{
    for (int i = from; i < to; i++)
        divisions[i] = count;
}

// In a list, the first entry also covers all smaller sizes, and ">" covers those from the last named one up.
static bool parse_divisions(char *text, uint64_t *divisions, struct error *error)
{
    uint64_t count, megabytes;
    if (*text != '[') {
        if (!parse_power_of_two(text, &count, error))
            return false;
        fill_divisions(divisions, 0, DIVISION_INTERVALS, count);
        return true;
    }
    if (!text_ends(text, "]"))
        return FAIL(error, "the list has no closing ]");
    int last = -1;
    char *rest;
    for (char *entry = strtok_r(text, "[,]", &rest); entry; entry = strtok_r(NULL, "[,]", &rest)) {
        const char *size = strsep(&entry, ":");
        if (!entry)
            return FAIL(error, "'%s' is not SIZE:DIVISIONS", size);
        if (!parse_power_of_two(entry, &count, error))
            return false;
        if (text_equal(size, ">")) {
            fill_divisions(divisions, MAX(last, 0), DIVISION_INTERVALS, count);
            continue;
        }
        if (!parse_power_of_two(size, &megabytes, error))
            return false;
        int index = MIN(__builtin_ctzll(MAX(megabytes, 1)), DIVISION_INTERVALS - 1);
        fill_divisions(divisions, last < 0 ? 0 : index, index + 1, count);
        last = index;
    }
    return true;
}

static bool set_fraction(struct device *device, const char *text, struct error *error)
{
    double share;
    if (!parse_share(text, &share, error))
        return false;
    if (device->capacity == CAPACITY_UNLIMITED)
        return FAIL(error, "the trace does not say how large the GPU was, so give --capacity too");
    if (!device->limit_fixed)
        device->limit = share < 1 ? (uint64_t)(share * (double)device->capacity) : SIZE_UNLIMITED;
    device->limit_fixed = true;
    return true;
}

static bool set_large_segment(struct pytorch_pool *pool, const char *text, struct error *error)
{
    uint64_t size;
    if (!parse_megabytes(text, PYTORCH_OWN_SEGMENT_FROM + 2 * MIB, &size, error))
        return false;
    if (size % PYTORCH_SMALL_SEGMENT)
        return FAIL(error, "it must be even");
    // Pages that are mapped already have their size.
    if (!pool->caches)
        pool->settings.large_segment = size;
    return true;
}

static bool set(struct pytorch_pool *pool, const char *key, char *value, bool recorded, struct error *error)
{
    struct pytorch_settings *settings = &pool->settings;
    if (text_equal(key, "expandable_segments")) {
        settings->expandable = text_equal(value, "True");
        return settings->expandable || text_equal(value, "False") || FAIL(error, "it must be True or False");
    }
    if (text_equal(key, "max_split_size_mb"))
        return parse_megabytes(value, settings->large_segment, &settings->max_split, error);
    if (text_equal(key, "max_non_split_rounding_mb"))
        return parse_megabytes(value, settings->large_segment, &settings->max_non_split_rounding, error);
    if (text_equal(key, "roundup_power2_divisions"))
        return parse_divisions(value, settings->divisions, error);
    if (text_equal(key, "garbage_collection_threshold"))
        return parse_share(value, &settings->collection_threshold, error) &&
               (settings->collection_threshold < 1 || FAIL(error, "it must be below 1"));
    if (text_equal(key, "large_segment_size_mb"))
        return set_large_segment(pool, value, error);
    // A recording has the limit as an event of its own.
    if (recorded || text_starts_any(key, inert_prefixes))
        return true;
    if (text_equal(key, "per_process_memory_fraction"))
        return set_fraction(pool->device, value, error);
    if (text_equal(key, "backend"))
        return text_equal(value, "native") || FAIL(error, "this strategy is the native backend");
    char keys[512] = "";
    for (const struct setting *setting = pytorch_setting_list; setting->key; setting++)
        text_append(keys, sizeof keys, "%s%s", *keys ? ", " : "", setting->key);
    return FAIL(error, "there is no such setting; the settings are %s", keys);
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

bool pytorch_configure(void *self, const char *text, bool recorded, struct error *error)
{
    struct pytorch_pool *pool = self;
    if (recorded) {
        pool->settings.max_split = SIZE_UNLIMITED;
        pool->settings.collection_threshold = 0;
        fill_divisions(pool->settings.divisions, 0, DIVISION_INTERVALS, 0);
    }
    char *copy = heap_zeroed(strlen(text) + 1, 1);
    for (char *out = copy; *text; text++)
        if (!isspace((unsigned char)*text))
            *out++ = *text;
    bool ok = true;
    for (char *rest = copy; ok && *rest;) {
        char *value = next_item(&rest);
        const char *key = strsep(&value, ":");
        if (*key && !value)
            ok = FAIL(error, "the setting '%s' has no value: write KEY:VALUE", key);
        else if (*key)
            ok = set(pool, key, value, recorded, error) || FAIL_WITHIN(error, "%s", key);
    }
    free(copy);
    return ok;
}
