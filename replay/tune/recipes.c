// What the search tries. A strategy's plainest recipe comes first, and among equals the earlier one wins.
#include "replay/tune/frameworks.h"

// clang-format off
const struct recipe recipes[] = {
    {"caching", ""},
    {"expandable", EXPANDABLE_SETTING, .pytorch_from = 201},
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
    {"caching", "large_segment_size_mb:64", .variant = true, .pytorch_from = 211},
    {"expandable", EXPANDABLE_SETTING ",roundup_power2_divisions:16", .variant = true, .pytorch_from = 201},
    {"expandable", EXPANDABLE_SETTING ",roundup_power2_divisions:4", .variant = true, .pytorch_from = 201},
    {"expandable", EXPANDABLE_SETTING ",large_segment_size_mb:12", .variant = true, .pytorch_from = 211},
    {"bfc", "preallocate:false", .variant = true},
    {"bfc", "preallocate:false,mem_fraction:0.95", .variant = true},
    {"bfc", "mem_fraction:0.85", .variant = true},
    {"bfc", "mem_fraction:0.95", .variant = true},
    {0},
};
// clang-format on
