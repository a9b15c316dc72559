// A slot of a cache that threads share without a lock.
#pragma once

#include "lib/array.h"
#include "trace/recorder/core/spool.h"

// `check` ties the value to its key, so a slot that was overwritten, even halfway, matches nothing.
struct cache_slot {
    _Atomic spool_id value, check;
};

// 0 where the slot holds something else.
static inline spool_id cache_slot_get(const struct cache_slot *slot, spool_id key)
{
    spool_id value = atomic_load_explicit(&slot->value, memory_order_relaxed);
    return atomic_load_explicit(&slot->check, memory_order_relaxed) == (key ^ value) ? value : 0;
}

static inline spool_id cache_slot_put(struct cache_slot *slot, spool_id key, spool_id value)
{
    atomic_store_explicit(&slot->value, value, memory_order_relaxed);
    atomic_store_explicit(&slot->check, key ^ value, memory_order_relaxed);
    return value;
}

// For what is dear to work out again: with one slot to a key, two busy keys that met would miss for ever.
struct cache_set {
    _Alignas(64) struct cache_slot ways[4];
};

static inline spool_id cache_set_get(const struct cache_set *set, spool_id key)
{
    spool_id value = 0;
    for (size_t way = 0; !value && way < COUNT_OF(set->ways); way++)
        value = cache_slot_get(&set->ways[way], key);
    return value;
}

// The newest goes first, and the oldest is forgotten.
static inline spool_id cache_set_put(struct cache_set *set, spool_id key, spool_id value)
{
    size_t way = 0;
    while (way < COUNT_OF(set->ways) - 1 && !cache_slot_get(&set->ways[way], key))
        way++;
    for (; way; way--) {
        spool_id older = set->ways[way - 1].value;
        cache_slot_put(&set->ways[way], set->ways[way - 1].check ^ older, older);
    }
    return cache_slot_put(set->ways, key, value);
}
