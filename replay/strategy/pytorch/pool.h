// PyTorch's allocator. `caching` and `expandable` are one pool with one setting changed, and a program can
// switch between them as it runs.
#pragma once

#include "replay/strategy/pages.h"
#include "replay/strategy/segments.h"
#include "replay/strategy/strategy.h"
#include "trace/model/pytorch_rules.h"

enum {
    DIVISION_INTERVALS = 16 // powers of two from 1 MiB up
};

struct pytorch_settings {
    bool expandable;
    uint64_t max_split;              // SIZE_UNLIMITED for none
    uint64_t max_non_split_rounding; // 0 for as much as a large segment
    uint64_t large_segment;
    uint64_t divisions[DIVISION_INTERVALS];
    double collection_threshold;
    // The addresses that an expandable segment reserves: bytes, or else a share of the GPU, or else the
    // usual.
    uint64_t reserve_bytes;
    double reserve_share;
};

struct private_pool {
    uint64_t key;
    bool closed, no_split, own_allocator;
};

// Blocks never pass from one cache to another.
struct cache_key {
    uint64_t stream, private_pool;
    uint64_t small;
};

struct cache {
    struct arena arena; // first, so that a queue's arenas are caches
    struct cache_key key;
    // While a checkpoint is restored: the unmapped end of its reservation, and where that was recorded.
    struct block *restored_end;
    uint64_t restored_address;
};

struct pytorch_pool {
    struct gpumem_device *device;
    struct pytorch_settings settings;
    struct {
        struct cache_key key;
        struct cache *value;
    } * caches;
    struct cache *last_caches[2];               // large and small
    struct arena_queue idle_large, idle_others; // the first has the default large caches
    struct private_pool *private_pools;         // a hash map
    bool private_may_release;
    long release;      // 216 for 2.16; 0 for the newest
    uint64_t searches; // of the default large caches: the clock by which their blocks age
};

// pool.c
// Takes the text of an EVENT_PRIVATE_POOL.
void pytorch_follow_rule(struct pytorch_pool *pool, uint64_t private_pool, const char *rule);

// settings.c
extern const struct gpumem_setting pytorch_setting_list[];
struct pytorch_settings pytorch_default_settings(void);
const char *pytorch_set(void *pool, const char *key, const char *value);
// Puts back those that PyTorch does whenever it is given new settings.
void pytorch_reset_settings(struct pytorch_pool *pool);

// release.c
void pytorch_collect_garbage(struct pytorch_pool *pool);
// True if it released enough for another try.
bool pytorch_release_oversize(struct pytorch_pool *pool, struct cache *cache, uint64_t size);
void pytorch_trim(void *pool, uint64_t private_pool);

// expandable.c
// Of the blocks from the best fit on, the one to take.
struct block *expandable_choose(bool expands, struct block *best_fit);
struct block *expandable_grow(struct pytorch_pool *pool, struct cache *cache, uint64_t size);
struct block *expandable_restore(struct pytorch_pool *pool, struct cache *cache,
                                 const struct gpumem_saved_segment *segment);
