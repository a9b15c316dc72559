// PYTORCH_CUDA_ALLOC_CONF's syntax, so that users can paste their own.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/heap.h"
#include "lib/text.h"
#include "replay/strategy/pytorch/pool.h"

const struct gpumem_setting pytorch_setting_list[] = {
    {"expandable_segments", "True or False"},
    {"max_split_size_mb", "blocks of this size and up are never split (20 or more)"},
    {"max_non_split_rounding_mb",
     "how much larger than a request such a block may be (default: large_segment_size_mb)"},
    {"roundup_power2_divisions", "size classes between powers of two: N, or [256:1,512:2,>:4] by MiB"},
    {"garbage_collection_threshold", "the share of the pool's limit above which old segments go (0 to 1)"},
    {"large_segment_size_mb", "the segment for requests of 1 to 10 MiB, and the expandable page"},
    {PYTORCH_RESERVE_SETTING,
     "the addresses of one expandable segment: a share of the GPU, or GiB as in 40G"},
    {"per_process_memory_fraction", "the pool's limit, as a share of the capacity"},
    {"backend", "native"},
    {0},
};

struct pytorch_settings pytorch_default_settings(void)
{
    return (struct pytorch_settings){.max_split = SIZE_UNLIMITED, .large_segment = PYTORCH_LARGE_SEGMENT};
}

static bool is_before(const struct pytorch_pool *pool, long release)
{
    return pool->release && pool->release < release;
}

static bool parse_count(const char *text, uint64_t *count)
{
    char *end;
    *count = strtoull(text, &end, 10);
    *count = MIN(*count, SIZE_LARGEST / MIB);
    return isdigit((unsigned char)*text) && !*end;
}

static bool parse_power_of_two(const char *text, uint64_t *number)
{
    return parse_count(text, number) && !(*number & (*number - 1));
}

static const char *set_block_size(const struct pytorch_settings *settings, const char *text, uint64_t *bytes)
{
    uint64_t count;
    if (!parse_count(text, &count) || count * MIB < settings->large_segment)
        return "it must be a whole number: at least 20, or large_segment_size_mb where that is set";
    *bytes = count * MIB;
    return NULL;
}

static void fill_divisions(uint64_t *divisions, int from, int to, uint64_t count)
{
    for (int i = from; i < to; i++)
        divisions[i] = count;
}

// The first entry also covers all smaller sizes, and ">" covers those above the last named one. Before 2.10
// it took that one's place too.
static bool parse_division_list(struct pytorch_pool *pool, char *text)
{
    uint64_t *divisions = pool->settings.divisions;
    int last = -1;
    char *rest;
    for (char *entry = strtok_r(text, "[,]", &rest); entry; entry = strtok_r(NULL, "[,]", &rest)) {
        const char *size = strsep(&entry, ":");
        uint64_t count, megabytes;
        if (!entry || !parse_power_of_two(entry, &count))
            return false;
        if (text_equal(size, ">")) {
            fill_divisions(divisions, MAX(last, 0) + !is_before(pool, 210), DIVISION_INTERVALS, count);
            continue;
        }
        if (!parse_power_of_two(size, &megabytes))
            return false;
        int index = MIN(__builtin_ctzll(MAX(megabytes, 1)), DIVISION_INTERVALS - 1);
        fill_divisions(divisions, last < 0 ? 0 : index, index + 1, count);
        last = index;
    }
    return true;
}

static const char *set_divisions(struct pytorch_pool *pool, const char *text)
{
    uint64_t count;
    if (parse_power_of_two(text, &count)) {
        fill_divisions(pool->settings.divisions, 0, DIVISION_INTERVALS, count);
        return NULL;
    }
    char *list = heap_copy(text);
    bool ok = *list == '[' && text_ends(list, "]") && parse_division_list(pool, list);
    free(list);
    return ok ? NULL : "it must be a power of two, or a list of them such as [256:1,512:2,>:4]";
}

static const char *set_large_segment(struct pytorch_pool *pool, const char *text)
{
    uint64_t count;
    if (!parse_count(text, &count) || count * MIB <= PYTORCH_OWN_SEGMENT_FROM || count * MIB % GPUMEM_PAGE)
        return "it must be even, and at least 12";
    pool->settings.large_segment = count * MIB;
    return NULL;
}

// PyTorch warns of a wrong value, and goes on without it.
static void set_reserve(struct pytorch_settings *settings, const char *text)
{
    char *end;
    double number = strtod(text, &end);
    bool in_gib = !strcasecmp(end, "G");
    if (!isfinite(number) || number <= 0 || (*end && !in_gib))
        return;
    settings->reserve_share = in_gib ? 0 : MIN(number, 2);
    settings->reserve_bytes = in_gib ? (uint64_t)MIN(number * (double)GIB, (double)SIZE_LARGEST) : 0;
}

const char *pytorch_set(void *self, const char *key, const char *value)
{
    struct pytorch_pool *pool = self;
    struct pytorch_settings *settings = &pool->settings;
    if (text_equal(key, "expandable_segments")) {
        settings->expandable = text_equal(value, "True");
        return settings->expandable || text_equal(value, "False") ? NULL : "it must be True or False";
    }
    if (text_equal(key, "max_split_size_mb"))
        return set_block_size(settings, value, &settings->max_split);
    if (text_equal(key, "max_non_split_rounding_mb"))
        return set_block_size(settings, value, &settings->max_non_split_rounding);
    if (text_equal(key, "roundup_power2_divisions"))
        return set_divisions(pool, value);
    if (text_equal(key, "garbage_collection_threshold")) {
        double *share = &settings->collection_threshold;
        return setting_share(value, share) || *share == 0 || *share == 1 ? "it must be above 0 and below 1"
                                                                         : NULL;
    }
    if (text_equal(key, "large_segment_size_mb"))
        return set_large_segment(pool, value);
    if (text_equal(key, PYTORCH_RESERVE_SETTING)) {
        set_reserve(settings, value);
        return NULL;
    }
    if (text_equal(key, "per_process_memory_fraction"))
        return setting_limit(pool->device, value);
    return text_equal(value, "native") ? NULL : "this strategy is the native backend";
}

void pytorch_reset_settings(struct pytorch_pool *pool)
{
    pool->settings.max_split = SIZE_UNLIMITED;
    pool->settings.collection_threshold = 0;
    if (!is_before(pool, 211))
        pool->settings.max_non_split_rounding = 0;
    fill_divisions(pool->settings.divisions, 0, DIVISION_INTERVALS, 0);
}
