// A strategy's plainest recipe comes first, and among equals the earlier one wins.
#include "replay/tune/recipes.h"

#include "lib/text.h"
#include "replay/tune/conflicts.h"
#include "replay/tune/frameworks.h"
#include "trace/model/releases.h"

// clang-format off
const struct recipe recipes[] = {
    {"caching", ""},
    {"expandable", EXPANDABLE_SETTING, .since_release = 201},
    {"cupy", ""},
    {"rmm-pool", .size_key = "initial_pool_size"},
    {"rmm-arena", .size_key = "arena_size", .fixed_size = true},
    {"bfc", .size_key = "memory_limit", .fixed_size = true},
    {"async", ""},
    {"direct", ""},

    {"caching", "max_split_size_mb:1024", .variant = true},
    {"caching", "max_split_size_mb:512", .variant = true},
    {"caching", "max_split_size_mb:256", .variant = true},
    {"caching", "max_split_size_mb:128", .variant = true},
    {"caching", "max_split_size_mb:64", .variant = true},
    {"caching", "max_split_size_mb:32", .variant = true},
    {"caching", "roundup_power2_divisions:16", .variant = true},
    {"caching", "roundup_power2_divisions:8", .variant = true},
    {"caching", "roundup_power2_divisions:4", .variant = true},
    {"caching", "roundup_power2_divisions:2", .variant = true},
    {"caching", "max_split_size_mb:512,roundup_power2_divisions:8", .variant = true},
    {"caching", "max_split_size_mb:128,roundup_power2_divisions:8", .variant = true},
    {"caching", "garbage_collection_threshold:0.8", .variant = true, .needs_limit = true},
    {"caching", "garbage_collection_threshold:0.6", .variant = true, .needs_limit = true},
    {"caching", "max_split_size_mb:128,garbage_collection_threshold:0.8", .variant = true, .needs_limit = true},
    {"caching", "large_segment_size_mb:64", .variant = true, .since_release = 211},
    {"expandable", EXPANDABLE_SETTING ",roundup_power2_divisions:16", .variant = true, .since_release = 201},
    {"expandable", EXPANDABLE_SETTING ",roundup_power2_divisions:4", .variant = true, .since_release = 201},
    {"expandable", EXPANDABLE_SETTING ",large_segment_size_mb:12", .variant = true, .since_release = 211},
    {"bfc", "preallocate:false", .variant = true},
    {"bfc", "preallocate:false,mem_fraction:0.95", .variant = true},
    {"bfc", "mem_fraction:0.85", .variant = true},
    {"bfc", "mem_fraction:0.95", .variant = true},
    {0},
};
// clang-format on

// Where the trace does not say, it is the oldest release that we record.
static long framework_release(const struct workload *workload)
{
    long release = release_number(workload->catalog, workload->process, workload->framework);
    return release ? release : tunings[workload->framework].oldest_release;
}

enum objection recipe_objection(const struct workload *workload, const struct recipe *recipe)
{
    const struct tuning_option *option = tuning_option(workload->framework, recipe->strategy);
    if (!option || option->objection)
        return option ? option->objection : OBJECTION_FRAMEWORK;
    if (text_equal(recipe->strategy, "async") && pool_is_managed(workload->catalog, workload->pool))
        return OBJECTION_MANAGED;
    if (recipe->since_release > framework_release(workload))
        return OBJECTION_VERSION;
    if (recipe->fixed_size && workload->cut_short)
        return OBJECTION_FIXED_SIZE;
    // A job that ran with it has shown that it can.
    if (option->has_conflicts &&
        !text_equal(workload->catalog->pools[workload->pool].strategy, recipe->strategy))
        for (const struct conflict *conflict = conflicts; conflict->with; conflict++)
            if (conflict->likelihood(workload) == CONFLICT_CERTAIN)
                return OBJECTION_CONFLICT;
    return OBJECTION_NONE;
}
